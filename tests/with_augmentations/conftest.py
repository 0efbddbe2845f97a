import os

# Without this, importing Albumentations asks the internet for a newer version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
