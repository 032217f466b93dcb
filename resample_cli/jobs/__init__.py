"""From paths to published outputs: tasks, the runner, the device, drafts and the cluster."""
