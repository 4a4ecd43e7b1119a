# A store behind the HTTP API, on a running cluster:
#   serve deploy configs/serve.yaml
# Every node needs cl-ray installed, and CL_RAY_API_KEY in the environment that Ray was started in.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0 # Without an API key, the routers refuse to start on any address but loopback.
  port: 8000
applications:
  - name: cl-ray
    route_prefix: /
    import_path: cl_ray.serving:build
    args: # `store`, and any setting of docs/serving.md
      store: s3://my-bucket/roads
      routers: 2
      max_replicas: 8
      cpus: 2
