apiVersion: v2
name: web
version: 1.0.0
description: A web server that shows a greeting
