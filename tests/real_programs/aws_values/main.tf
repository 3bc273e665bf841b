terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  region                  = "us-east-1"
  skip_metadata_api_check = true
}

variable "clients" { default = "10.0.0.0/8" }
variable "action" { default = "s3:GetObject" }
variable "password" {
  default   = "first-canary-7Qx2"
  sensitive = true
}

resource "aws_security_group" "database" {
  name = "database"

  ingress {
    from_port   = 5432
    to_port     = 5432
    protocol    = "tcp"
    cidr_blocks = [var.clients]
  }

  ingress {
    from_port   = 9187
    to_port     = 9187
    protocol    = "tcp"
    cidr_blocks = ["10.9.0.0/16"]
  }
}

resource "aws_iam_policy" "exports" {
  name = "exports"
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "logs:PutLogEvents", Resource = "*" },
      { Effect = "Allow", Action = [var.action, "s3:ListBucket"], Resource = "arn:aws:s3:::exports/*" },
    ]
  })
}

resource "aws_ssm_parameter" "password" {
  name  = "/database/password"
  type  = "SecureString"
  value = var.password
}
