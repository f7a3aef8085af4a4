# From the repository's root, with a process work pool named kflock:
#   prefect deploy --all --prefect-file configs/prefect.yaml
name: kflock

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"  # where the workers find the configs

deployments:
  - name: nightly
    entrypoint: kflock_flows.flow:cluster
    parameters:
      config: configs/nightly.yaml
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: 1  # runs of one job never overlap
    work_pool:
      name: kflock

  - name: choose-k
    entrypoint: kflock_flows.flow:cluster
    parameters:
      config: configs/choose-k.yaml
    concurrency_limit: 1
    work_pool:
      name: kflock
