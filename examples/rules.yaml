# In shadow mode a rule counts what it would refuse, and refuses nothing.
rules:
  - name: new-connections
    count: connections
    match: {port: [80, 443]}
    key: ip
    limit: 50/s
    burst: 200
    mode: shadow
