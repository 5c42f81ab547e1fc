# Written from Envoy's documentation, and not tested against Envoy.
# It expects `tollgate run --check 127.0.0.1:8429`, and the application on port 8080.
# Put this host's address in trusted_proxies, since some versions append it to X-Forwarded-For.
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # Appends the client's address to X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        # A route that is refused with 503 while tollgate is down.
                        - match: {prefix: /login}
                          route: {cluster: application}
                          typed_per_filter_config:
                            tollgate: &turned_off
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              disabled: true
                        - match: {prefix: /}
                          route: {cluster: application}
                          typed_per_filter_config:
                            tollgate-fails-closed: *turned_off
                http_filters:
                  - name: tollgate
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      # Envoy takes any 5xx for a failure, so this also passes what a `closed` or
                      # `strict` rule refuses with 503. Give such a rule's route the other filter.
                      failure_mode_allow: true
                      # Or two fields of one name would be joined into a new key.
                      encode_raw_headers: true
                      # Host, the method, the path and Authorization are always sent. Add the
                      # headers that your rules take keys from.
                      allowed_headers: &headers
                        patterns:
                          - {exact: x-forwarded-for, ignore_case: true}
                          - {exact: x-api-key, ignore_case: true}
                          - {exact: cookie, ignore_case: true}
                          - {exact: accept-language, ignore_case: true}
                      http_service: &service
                        path_prefix: /check
                        # For a longer max_delay, raise this and the timeout together.
                        authorization_request:
                          headers_to_add: [{key: x-tollgate-most-delay-ms, value: "400"}]
                        server_uri: {uri: "http://127.0.0.1:8429", cluster: tollgate, timeout: 0.5s}
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{prefix: ratelimit, ignore_case: true}]
                  - name: tollgate-fails-closed
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      encode_raw_headers: true
                      status_on_error: {code: ServiceUnavailable}
                      allowed_headers: *headers
                      http_service: *service
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: tollgate
      connect_timeout: 0.1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          common_http_protocol_options: {idle_timeout: 60s}
      load_assignment:
        cluster_name: tollgate
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8429}}}
    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}
