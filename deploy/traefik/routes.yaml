# It expects `tollgate run --check 127.0.0.1:8429`, and the application on port 8080.
http:
  routers:
    api:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [tollgate-patience, tollgate]
      service: application
    # A route that is refused with 500 while tollgate is down.
    login:
      entryPoints: [web]
      rule: PathPrefix(`/login`)
      middlewares: [tollgate-patience, tollgate-fails-closed]
      service: application
    tollgate:
      entryPoints: [tollgate]
      rule: PathPrefix(`/`)
      service: tollgate-or-allow
    always-allow:
      entryPoints: [always-allow]
      rule: PathPrefix(`/`)
      service: ping@internal

  middlewares:
    # For a longer max_delay, raise this and responseHeaderTimeout together.
    tollgate-patience:
      headers:
        customRequestHeaders:
          X-Tollgate-Most-Delay-Ms: "400"
    tollgate:
      forwardAuth:
        address: http://127.0.0.1:8430/check
        trustForwardHeader: false
    tollgate-fails-closed:
      forwardAuth:
        address: http://127.0.0.1:8429/check
        trustForwardHeader: false

  services:
    application:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:8080"}]
    tollgate-or-allow:
      failover:
        service: tollgate
        fallback: always-allow
        errors:
          status: ["500", "502", "504"]
    tollgate:
      loadBalancer:
        serversTransport: impatient
        servers: [{url: "http://127.0.0.1:8429"}]
    always-allow:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:8431"}]

  serversTransports:
    impatient:
      forwardingTimeouts:
        dialTimeout: 100ms
        responseHeaderTimeout: 500ms
