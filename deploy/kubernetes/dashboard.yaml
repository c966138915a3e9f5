# The page has no login, so it stays on its pod's loopback, which kubectl port-forward reaches.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-tta-dashboard
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-tta
      app.kubernetes.io/component: dashboard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-tta
        app.kubernetes.io/component: dashboard
    spec:
      # Or a Service called stream-tta would set STREAM_TTA_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: stream-tta
          command: [stream-tta, dashboard]
          envFrom:
            - configMapRef: {name: stream-tta}
            - secretRef: {name: stream-tta}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            exec:
              command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8050/')"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
