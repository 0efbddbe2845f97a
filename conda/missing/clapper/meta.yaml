# For a channel that lacks clapper. It takes xdg, which clapper needs, along.
package:
  name: clapper
  version: 1.3.5

build:
  noarch: python
  script: PIP_NO_INDEX=False {{ PYTHON }} -m pip install --no-deps --prefer-binary clapper==1.3.5 xdg==6.0.0

requirements:
  host:
    - python >=3.11
    - pip
  run:
    - python >=3.11
    - click >=8
    - tomli
    - tomli-w

test:
  imports:
    - clapper.config
