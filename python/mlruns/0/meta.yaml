artifact_location: file:///tmp/w/mlflow/python/mlruns/0
creation_time: 1798763584501
experiment_id: '0'
last_update_time: 1798763584501
lifecycle_stage: active
name: Default
