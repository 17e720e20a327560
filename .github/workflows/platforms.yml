name: Platforms

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  MOLTENVK: v1.4.1

jobs:
  # The Linux build and its tests, the linters, and the Windows wheel under Wine.
  linux:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # Everything that a release holds, compiled on Linux.
  packages:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: curl -fsSLO --output-dir /tmp "https://github.com/KhronosGroup/MoltenVK/releases/download/$MOLTENVK/MoltenVK-macos.tar"
      - run: ./dev wheel --platform all --moltenvk /tmp/MoltenVK-macos.tar
      - run: ./dev nuget dist/*.whl
      - uses: actions/upload-artifact@v4
        with: {name: packages, path: dist}
      - name: Gather the dependencies of the native builds
        run: |
          mkdir -p dependencies/include
          for name in nlohmann onnxruntime vk_video vma vulkan xxhash.h; do cp -rL ".dev/prefix/include/$name" dependencies/include; done
          tar -C .dev/toolchain --exclude=Test -cf - glslang | tar -C dependencies -xf -
      - uses: actions/upload-artifact@v4
        with: {name: dependencies, path: dependencies}

  # Each wheel on its own system, and on Windows and macOS also a build with the system's compiler.
  test:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-24.04, build: wheel, suite: full}
          - {os: ubuntu-24.04-arm, build: wheel, suite: full}
          - {os: windows-2025, build: wheel, suite: full}
          - {os: windows-2025, build: native, suite: short}
          - {os: macos-15, build: wheel, suite: short}
          - {os: macos-15, build: native, suite: short}
          # No software driver is published for this one, so the plugin is only loaded.
          - {os: windows-11-arm, build: wheel, suite: ""}
    runs-on: ${{ matrix.os }}
    env:
      ORT_VULKAN_ALLOW_SOFTWARE: "1"
    defaults:
      run: {shell: bash}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - uses: actions/download-artifact@v4
        with: {path: .dev}
      - run: python -m pip install onnxruntime

      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libvulkan1 mesa-vulkan-drivers
      - name: Install lavapipe and the loader, as a driver would
        if: matrix.os == 'windows-2025'
        run: |
          "$CONDA/Scripts/conda" create -y -p "$RUNNER_TEMP/mesa" --override-channels -c conda-forge libvulkan-loader mesa-lavapipe
          cp "$RUNNER_TEMP/mesa/Library/bin/vulkan-1.dll" "$SYSTEMROOT/System32"
          cygpath -w "$RUNNER_TEMP/mesa/Library/bin" >> "$GITHUB_PATH"
          # For an administrator, the loader ignores VK_DRIVER_FILES.
          manifest=$(cygpath -w "$(find "$RUNNER_TEMP/mesa" -name 'lvp_icd*.json')")
          reg add 'HKLM\SOFTWARE\Khronos\Vulkan\Drivers' //v "$manifest" //t REG_DWORD //d 0
      - name: Install MoltenVK, which only the wheel carries
        if: runner.os == 'macOS' && matrix.build == 'native'
        run: brew install molten-vk

      - name: Install the wheel
        if: matrix.build == 'wheel'
        run: python -m pip install --no-index --find-links .dev/packages onnxruntime-ep-vulkan
      - name: Build with the system's compiler
        if: matrix.build == 'native'
        run: |
          prefix="${GITHUB_WORKSPACE//\\//}/.dev/dependencies"
          cmake -S "$prefix/glslang" -B .dev/glslang -DCMAKE_BUILD_TYPE=Release -DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded \
            -DBUILD_EXTERNAL=OFF -DENABLE_OPT=OFF -DENABLE_HLSL=OFF -DENABLE_GLSLANG_BINARIES=OFF -DGLSLANG_TESTS=OFF
          cmake --build .dev/glslang --config Release --parallel 4
          cmake --install .dev/glslang --config Release --prefix "$prefix"
          python -m pip install --verbose . --config-settings="cmake.define.CMAKE_PREFIX_PATH=$prefix"

      - run: python -c "import onnxruntime_ep_vulkan as vulkan; vulkan.register(); print(vulkan.devices())"
      - name: Test
        if: matrix.suite != ''
        run: |
          python -m pip install huggingface_hub onnx onnxruntime-genai pytest pytest-xdist tokenizers
          python -m pytest -n auto -rfEs "@tests/suites/${{ matrix.suite }}.txt"

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [linux, test]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: packages, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
