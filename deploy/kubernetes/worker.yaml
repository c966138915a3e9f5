apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-tta-worker
spec:
  replicas: 1
  # A second pod would wait for a GPU that the first has yet to give up.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-tta
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-tta
        app.kubernetes.io/component: worker
    spec:
      # For the step in hand, and then up to 30 seconds for the last snapshot.
      terminationGracePeriodSeconds: 60
      # Or a Service called stream-tta would set STREAM_TTA_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: stream-tta
          command: [stream-tta, worker, --device, cuda, --host, 0.0.0.0, --metrics-port, "9400"]
          envFrom:
            - configMapRef: {name: stream-tta}
            - secretRef: {name: stream-tta}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            # The port opens once the model is loaded.
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "4", memory: 16Gi}
            # --memory-budget follows this limit.
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: bundles, mountPath: /bundles, readOnly: true}
      volumes:
        - name: bundles
          persistentVolumeClaim: {claimName: stream-tta-bundles, readOnly: true}
