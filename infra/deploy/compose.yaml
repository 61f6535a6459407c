# Ray, MLflow, PostgreSQL and an S3 store on one machine. Only the dashboard and MLflow are published, on
# loopback. Make the secrets once, in a file `.env` beside this one:
#   for name in RAY_AUTH_TOKEN PGPASSWORD AWS_SECRET_ACCESS_KEY; do echo "$name=$(openssl rand -hex 24)"; done > .env
# In the sweep file:
#   storage: s3://sweeps
#   ledger: postgresql://sweeps@postgres/sweeps
#   tracking: http://mlflow.localhost:5000   # the containers and your browser both know this name
name: shiftsweep

x-image: &image
  image: shiftsweep
  pull_policy: never
  restart: unless-stopped

x-store: &store
  AWS_ACCESS_KEY_ID: sweeps
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in .env}

x-node: &node
  <<: *image
  shm_size: 4gb
  environment:
    <<: *store
    AWS_ENDPOINT_URL: http://store:8333
    AWS_DEFAULT_REGION: us-east-1
    PGPASSWORD: ${PGPASSWORD:?set it in .env}
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env}

services:
  head:
    <<: *node
    build: {context: ../.., dockerfile: infra/deploy/Dockerfile}
    command: ray start --head --num-cpus=0 --dashboard-host=0.0.0.0 --block
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["head:/home/sweep"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  worker:
    <<: *node
    command: ray start --address=head:6379 --block
    # gpus: all
    depends_on: [head]

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --allowed-hosts mlflow.localhost:5000,mlflow:5000,localhost:5000,127.0.0.1:5000
      --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts
    ports: ["127.0.0.1:5000:5000"]
    networks: {default: {aliases: [mlflow.localhost]}}
    volumes: ["mlflow:/home/sweep"]
    depends_on: [head]  # which builds the image

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: sweeps, POSTGRES_PASSWORD: "${PGPASSWORD:?set it in .env}"}
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=sweeps], interval: 5s}
    volumes: ["postgres:/var/lib/postgresql/data"]

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -ip=store -master.telemetry=false -s3
    environment: *store
    volumes: ["store:/data"]

  bucket:
    image: chrislusf/seaweedfs:4.18
    restart: on-failure
    # The shell succeeds even where its commands fail, so the list decides.
    entrypoint:
      - sh
      - -c
      - sleep 3; printf 's3.bucket.create -name sweeps\ns3.bucket.list\n' | weed shell -master=store:9333 | grep 'sweeps.*size'
    depends_on: [store]

volumes: {head: {}, mlflow: {}, postgres: {}, store: {}}
