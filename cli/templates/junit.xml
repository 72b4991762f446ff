<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  {%- if self.is_incomplete_as_a_whole() %}
  <testsuite name="{{ name }}.packs" tests="1" failures="0" errors="1">
    <testcase classname="{{ name }}" name="packs"><error message="A pack could not be checked in full." /></testcase>
  </testsuite>
  {%- endif %}
  <testsuite name="{{ name }}" tests="{{ cases.len() }}" failures="{{ self.with(Status::Failed) }}" errors="{{ self.with(Status::Incomplete) }}">
    {%- for case in cases %}
    {%- let reasons = self.reasons(case) %}
    {%- let first = reasons.first().cloned().unwrap_or_default() %}
    <testcase classname="{{ name }}.{{ case.environment }}" name="{{ case.scenario }}">
      {%- if case.status == Status::Failed %}
      <failure message="{{ first }}">{{ reasons.join("\n") }}</failure>
      {%- else if case.status == Status::Incomplete %}
      <error message="{{ first }}">{{ reasons.join("\n") }}</error>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
