apiVersion: v2
name: atoll-agent
description: The Atoll agent, which keeps one cluster as its hub wants it.
version: 0.1.0
appVersion: 0.1.0
