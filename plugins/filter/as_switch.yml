---
DOCUMENTATION:
  name: as_switch
  short_description: Read a boolean, and fail on anything else
  version_added: 0.2.0
  author: The gpufleet.nvidia contributors
  description:
    - Takes the words that a module's boolean option takes. Jinja's C(bool) makes false of V(y) and of every typo.
  positional: name
  options:
    _input:
      description: The variable's value.
      type: raw
      required: true
    name:
      description: The variable's name, for the message when its value is refused.
      type: str
      required: true

EXAMPLES: |
  - name: Show how a variable is read
    ansible.builtin.debug:
      msg: "{{ gpufleet_allow_reboot | gpufleet.nvidia.as_switch('gpufleet_allow_reboot') }}"

RETURN:
  _value:
    description: False for null and for empty text.
    type: bool
