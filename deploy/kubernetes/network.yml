apiVersion: v1
kind: Service
metadata:
  name: flowmill
  annotations:
    # A page of the console lives in one server. For another ingress than Traefik, turn on its cookie affinity.
    traefik.ingress.kubernetes.io/service.sticky.cookie: "true"
    traefik.ingress.kubernetes.io/service.sticky.cookie.httponly: "true"
    traefik.ingress.kubernetes.io/service.sticky.cookie.secure: "true"
spec:
  selector: {app: flowmill-server}
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: flowmill
  annotations:
    nginx.ingress.kubernetes.io/affinity: cookie
    nginx.ingress.kubernetes.io/affinity-mode: persistent
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  tls:
    - {hosts: [flowmill.example.com], secretName: flowmill-tls}
  rules:
    - host: flowmill.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: flowmill, port: {name: http}}
