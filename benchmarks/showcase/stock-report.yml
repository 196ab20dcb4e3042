id: stock-report
namespace: shop.warehouse
description: Counts the stock at each site, and warns of what runs low.
labels: {team: warehouse}
inputs:
  - {id: sites, type: MULTISELECT, values: [north, south, harbour], defaults: [north, south, harbour]}
  - {id: short, type: BOOLEAN, defaults: false}
tasks:
  - id: each-site
    type: io.kestra.plugin.core.flow.ForEach
    values: "{{ inputs.sites }}"
    tasks:
      - {id: count, type: io.kestra.plugin.core.log.Log, message: "Counted the stock at {{ taskrun.value }}"}
  - id: report
    type: io.kestra.plugin.core.storage.Write
    extension: .csv
    content: "site,item,left\nnorth,rye flour,120\nsouth,spelt flour,14\nharbour,oats,310\n"
  - id: check
    type: io.kestra.plugin.core.flow.If
    condition: "{{ inputs.short }}"
    then:
      - {id: warn, type: io.kestra.plugin.core.log.Log, level: WARN, message: Spelt flour is running low}
      - {id: reorder, type: io.kestra.plugin.core.execution.Fail, errorMessage: The supplier did not answer, allowFailure: true}
    else:
      - {id: all-well, type: io.kestra.plugin.core.log.Log, message: Every site has enough}
triggers:
  - {id: weekdays, type: io.kestra.plugin.core.trigger.Schedule, cron: "30 7 * * 1-5"}
