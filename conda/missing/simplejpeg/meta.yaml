# For a channel that lacks simplejpeg. It repacks the makers' wheel, which has libjpeg-turbo built in.
package:
  name: simplejpeg
  version: 1.9.0

build:
  binary_relocation: false
  script: PIP_NO_INDEX=False {{ PYTHON }} -m pip install --no-deps --prefer-binary simplejpeg==1.9.0

requirements:
  host:
    - python
    - pip
  run:
    - python
    - numpy >=1.19.3

test:
  imports:
    - simplejpeg
