channels: [conda-forge]
dependencies:
  - emscripten=4
  - typescript
  - pip
  - pip:
      - ziglang==0.15.2
