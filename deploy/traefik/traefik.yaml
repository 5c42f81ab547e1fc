# Traefik's static configuration. Failing open needs Traefik 3.7 or later.
entryPoints:
  web:
    address: ":8000"
  # forwardAuth cannot fail open by itself, so it asks through this, which can.
  tollgate:
    address: "127.0.0.1:8430"
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
  always-allow:
    address: "127.0.0.1:8431"

ping:
  manualRouting: true

providers:
  file:
    filename: /usr/local/share/tollgate/traefik/routes.yaml
