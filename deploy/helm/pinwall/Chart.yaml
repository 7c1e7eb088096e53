apiVersion: v2
name: pinwall
description: Replicas of a pinwall installation, on a PostgreSQL database that you provide
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
