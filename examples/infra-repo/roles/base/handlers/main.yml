---
- name: Note when the token changed
  ansible.builtin.file:
    path: /etc/monitoring-token.changed
    state: touch
    mode: "0644"
