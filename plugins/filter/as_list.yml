---
DOCUMENTATION:
  name: as_list
  short_description: Read a list that may have arrived as text
  version_added: 0.2.0
  author: The gpufleet.nvidia contributors
  description:
    - Takes a list, one value, values with commas between them, or a list in brackets as text.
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
      msg: "{{ gpufleet_verify_skip | gpufleet.nvidia.as_list('gpufleet_verify_skip') }}"

RETURN:
  _value:
    description: The entries. Empty for null and for empty text.
    type: list
