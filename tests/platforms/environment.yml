channels: [conda-forge]
dependencies:
  - emscripten=4
  - typescript
  - matplotlib-base # For its photograph.
  - pip
  - pip:
      - ziglang==0.15.2
