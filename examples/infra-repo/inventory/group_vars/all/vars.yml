---
base_monitoring_token: "{{ vault_monitoring_token }}"

# The site's own variables may start as those of the collection do.
cuda_toolkit_owner: hpc-team
cudnn_docs_url: https://wiki.example.org/cudnn
