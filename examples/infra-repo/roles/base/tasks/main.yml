---
- name: Store the monitoring token
  ansible.builtin.copy:
    content: "{{ base_monitoring_token }}\n"
    dest: /etc/monitoring-token
    mode: "0600"
  diff: false
  notify: Note when the token changed
