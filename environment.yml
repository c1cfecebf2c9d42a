# In a clone: micromamba create -f environment.yml
# The dependencies are in pyproject.toml, and their tested versions in constraints.txt.
name: harp-core
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0 # on Linux, pip would choose a CUDA build of several GB
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
