setup:
  title: Media monitoring
  description: Reads RSS and Atom feeds, has a model judge each new item that names you, and raises an alert for bad news.
  value: templates/media-monitoring
  version: 1.0.0
  example: flowmill run watch-feeds

datasets:
  - {type: workflow, path: workflows/watch-feeds.yml}
  - {type: prompt, path: prompts/judge-mention.yml}
