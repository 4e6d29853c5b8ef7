# What ray_cluster.yaml needs in an AWS account: a bucket, and rights for the head and the workers.
# See docs/cluster.md. This template has not been run on AWS.
AWSTemplateFormatVersion: "2010-09-09"
Description: Storage and instance profiles for an Analepsis cluster

Parameters:
  BucketName:
    Type: String
    Description: A name that no other bucket has

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    # The models outlive the stack.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Ref BucketName
      LifecycleConfiguration:
        Rules:
          # A head that dies while uploading leaves parts that are billed and not listed.
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 2}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: read-models
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:GetObject"]
                Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: keep-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - s3:ListBucket
                  - s3:GetObject
                  - s3:PutObject
                  - s3:DeleteObject
                  - s3:AbortMultipartUpload
                Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
        - PolicyName: launch-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              # Only nodes of a cluster whose cluster_name starts so.
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringLike: {"aws:ResourceTag/ray-cluster-name": "analepsis*"}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt WorkerRole.Arn
              # To look up the machine image.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"
              # An account's first spot request makes this role.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: analepsis-head
      Roles: [!Ref HeadRole]

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: analepsis-worker
      Roles: [!Ref WorkerRole]
