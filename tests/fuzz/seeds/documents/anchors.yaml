%YAML 1.1
---
base: &base {yes: on, octal: 0o17, old: 017, hex: 0x1F, big: 1_000, float: -.5e+3, none: ~, time: 1:30}
merged:
  <<: [*base, {a: !!str 1}]
  text: |
    two
    lines é
  "quoted": "\u2028\t"
---
- &one 1
- *one
