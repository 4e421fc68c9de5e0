name: recnb
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  # torch, jupyterlab, ipykernel and the rest come from PyPI, as pyproject.toml lists them.
  - pip:
      - --constraint constraints.txt
      - --editable .
