# Builds the wheels of a tag, tries each in a fresh environment, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y git python3-pip python3-venv
      - uses: actions/checkout@v4
      - run: ./dev wheel
      - name: Try each wheel
        shell: bash
        run: |
          for wheel in build/wheel/dist/ingot-*.whl; do
            python3 -m venv --clear /tmp/trial
            /tmp/trial/bin/pip install "$wheel" safetensors numpy packaging
            PATH="/tmp/trial/bin:$PATH" python samples/demo/demo.py /tmp/trial/demo
          done
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: build/wheel/dist/*.whl

  draft:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheels
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" --notes "" ./*.whl
        env:
          GH_TOKEN: ${{ github.token }}
