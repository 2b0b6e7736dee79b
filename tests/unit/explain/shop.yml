---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: shop
spec:
  selector:
    app: db
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: db
  template:
    metadata:
      labels:
        app: db
    spec:
      containers:
        - name: postgres
          image: postgres:17
          resources:
            limits:
              cpu: "2"
              memory: 1Gi
        - name: exporter
          image: exporter:1
          resources:
            limits:
              cpu: 0.5
              memory: 64Mi
