---
namespace: outage
name: recovery
version: 1.2.0
readme: README.md
authors:
  - The outage.recovery maintainers
description: Get stuck work moving after an outage, with nothing lost and nothing silently done twice
license:
  - GPL-3.0-or-later
tags:
  - database
  - infrastructure
  - linux
  - tools
dependencies: {}
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - pyproject.toml
  - benchmarks
  - demo
  - extensions
  - recovery-reports
  - scripts
  - tests
