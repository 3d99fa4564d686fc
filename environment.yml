# The pinned stack of requirements.txt, plus make and Ollama. In this environment, run: make all PY=python READY=
name: caldrift
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - ollama=0.24
  - pip
  - pip:
      - --requirement requirements.txt
      - --editable .
