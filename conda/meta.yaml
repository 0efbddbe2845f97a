{% set project = load_file_data("../pyproject.toml", from_recipe_dir=True)["project"] %}

package:
  name: {{ project["name"] }}
  version: {{ project["version"] }}

source:
  git_url: ..

build:
  noarch: python
  script: {{ PYTHON }} -m pip install . --no-deps --no-build-isolation
  entry_points:
    - bob-generator = {{ project["scripts"]["bob-generator"] }}

requirements:
  host:
    - python {{ project["requires-python"] }}
    - pip
    - setuptools >=77.0.3
  run:
    - python {{ project["requires-python"] }}
    {% for dependency in project["dependencies"] %}
    - {{ dependency | replace(">=", " >=") | replace("soundfile", "pysoundfile") | replace("opencv-python-headless", "py-opencv") | replace("indexed-gzip", "indexed_gzip") | replace("zlib-ng", "python-zlib-ng") }}
    {% endfor %}

test:
  imports:
    - bob.bio.generator
  requires:
    - pip
  commands:
    - pip check
    - bob-generator demo

about:
  summary: {{ project["description"] }}
  license: {{ project["license"] }}
  license_file: LICENSE
