id: ten-returns
namespace: bench
inputs:
  - {id: id, type: INT}
  - {id: n, type: INT}
tasks:
  - id: step1
    type: io.kestra.plugin.core.debug.Return
    format: "{{ inputs.n + 1 }}"
  - id: step2
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step1.value | number) + 1 }}"
  - id: step3
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step2.value | number) + 1 }}"
  - id: step4
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step3.value | number) + 1 }}"
  - id: step5
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step4.value | number) + 1 }}"
  - id: step6
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step5.value | number) + 1 }}"
  - id: step7
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step6.value | number) + 1 }}"
  - id: step8
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step7.value | number) + 1 }}"
  - id: step9
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step8.value | number) + 1 }}"
  - id: step10
    type: io.kestra.plugin.core.debug.Return
    format: "{{ (outputs.step9.value | number) + 1 }}"
outputs:
  - {id: n, type: INT, value: "{{ outputs.step10.value }}"}
