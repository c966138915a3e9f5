# Any setting of docs/reference.md goes here as STREAM_TTA_NAME_OF_FLAG. An empty one is unset.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-tta
data:
  STREAM_TTA_NAME: cameras
  STREAM_TTA_KAFKA: kafka:9092
  STREAM_TTA_BUNDLE: /bundles/current
  STREAM_TTA_LOG_FORMAT: json
---
# Fill it in your overlay, or from your own store of secrets.
apiVersion: v1
kind: Secret
metadata:
  name: stream-tta
stringData:
  STREAM_TTA_REDIS: redis://redis:6379
  STREAM_TTA_SASL_USERNAME: ""
  STREAM_TTA_SASL_PASSWORD: ""
  STREAM_TTA_WEBHOOK: ""
