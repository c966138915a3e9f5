apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-tta-evaluator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-tta
      app.kubernetes.io/component: evaluator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-tta
        app.kubernetes.io/component: evaluator
    spec:
      terminationGracePeriodSeconds: 30
      # Or a Service called stream-tta would set STREAM_TTA_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: evaluator
          image: stream-tta
          command: [stream-tta, evaluate, --host, 0.0.0.0, --metrics-port, "9400"]
          envFrom:
            - configMapRef: {name: stream-tta}
            - secretRef: {name: stream-tta}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
