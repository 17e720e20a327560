name: A wrong result, a crash or slow runs
description: Most GPUs have never been tried by us, so your report is how we learn about yours.
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened
      description: What you ran, what you expected, and what you got. Name the model, or say where to find it.
    validations:
      required: true
  - type: textarea
    id: selftest
    attributes:
      label: The self-test's report
      description: >-
        Run `pip install "onnxruntime-ep-vulkan[check]"` and `ort-vulkan selftest`, and paste all that it prints. It holds
        no paths, and nothing that names your machine.
      render: text
    validations:
      required: true
  - type: textarea
    id: model
    attributes:
      label: The model's report
      description: For a wrong result, what `ort-vulkan check MODEL` prints. For slow runs, `ort-vulkan bench MODEL`.
      render: text
