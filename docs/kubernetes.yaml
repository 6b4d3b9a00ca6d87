# A Millrace service on Kubernetes: see production.md. Change the name "shop", the image, its arguments and Prometheus's address.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec: # it has no replicas, because the ScaledObject sets them
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      terminationGracePeriodSeconds: 45 # more than the config's drain, which is 30s by default
      containers:
        - name: shop
          image: shop:1.0.0
          args: [--monitor, ":9090"]
          ports:
            - {name: monitor, containerPort: 9090}
          startupProbe: # the port opens after router.New, which may migrate the database
            httpGet: {path: /livez, port: monitor}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: monitor}
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 5
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop
spec:
  scaleTargetRef: {name: shop}
  minReplicaCount: 2 # never 0: the instances report the metric, forward the outbox and run the schedules
  maxReplicaCount: 10 # each has its own pool, so check the database's limit of connections
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(max by (handler) (millrace_handler_runnable{service="shop"}))
        threshold: "500" # messages for each instance
        ignoreNullValues: "false" # no data is not the same as no work
