---
cudnn_version: auto
cudnn_components: [runtime, headers]
cudnn_state: present
