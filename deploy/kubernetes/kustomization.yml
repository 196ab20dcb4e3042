# MongoDB, Temporal, Qdrant and the bucket are yours to provide. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yml, worker.yml, network.yml]
images:
  - {name: flowmill, newName: my-flowmill-project, newTag: "1"}
configMapGenerator:
  - name: flowmill
    literals:
      - FLOWMILL_TEMPORAL=temporal-frontend:7233
      - FLOWMILL_VECTORS=http://qdrant:6333
      - FLOWMILL_FILES=s3://my-flowmill-files
      - FLOWMILL_DRAIN_SECONDS=60
