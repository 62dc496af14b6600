# Two replicas on a PostgreSQL database that you provide. Build the Dockerfile, push the image, and put its name and
# your public URL below. Then:
#   kubectl create secret generic stillhere --from-literal=secret="$(openssl rand -hex 32)" \
#     --from-literal=admin-token="$(openssl rand -hex 32)" --from-literal=database-url='postgres://…'
#   kubectl apply -f deploy/kubernetes.yaml
# Point an Ingress or a Gateway at the Service. The link that creates the first admin is in `kubectl logs`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stillhere
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: stillhere }
  template:
    metadata:
      labels: { app.kubernetes.io/name: stillhere }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: stillhere }
      containers:
        - name: stillhere
          image: registry.example.com/stillhere:0.1.0
          ports:
            - { name: http, containerPort: 7477 }
          env:
            - { name: STILLHERE_PUBLIC_URL, value: "https://stillhere.example.com" }
            # Narrow this to the addresses of your ingress controller's pods.
            - { name: STILLHERE_TRUSTED_PROXIES, value: 10.0.0.0/8 }
            - { name: STILLHERE_DATABASE_URL_FILE, value: /secrets/database-url }
            - { name: STILLHERE_SECRET_FILE, value: /secrets/secret }
            - { name: STILLHERE_ADMIN_TOKEN_FILE, value: /secrets/admin-token }
            # This undoes the image's setting, and the replica then writes no files.
            - { name: STILLHERE_DATA_DIR, value: "" }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # A start may have a large database to migrate.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # Pings keep coming until every node has heard that this pod is leaving.
            preStop:
              exec: { command: [sleep, "5"] }
      volumes:
        - name: secrets
          secret: { secretName: stillhere, defaultMode: 288 } # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: stillhere
spec:
  selector: { app.kubernetes.io/name: stillhere }
  ports:
    - { name: http, port: 7477, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stillhere
spec:
  minAvailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: stillhere }
