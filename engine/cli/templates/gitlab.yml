# Add a schedule under Build > Pipeline schedules, and a masked variable for each `env.NAME` of the manifests.
default:
  image: rust:1
  cache:
    key:
      files: [schemas/manifest.json]
    paths: [.engine/]
  before_script:
    - export PATH="$CI_PROJECT_DIR/.engine/bin:$PATH"
    - command -v engine || cargo install --locked --root .engine --git "$ENGINE_GIT" engine

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - engine validate manifests
    - engine plan manifests --changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --format markdown | tee plan.md
  artifacts:
    when: always
    expose_as: plan
    paths: [plan.md]

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: engine-apply
  script:
    # A retry keeps the pipeline's id, so the jobs that have committed are not run again.
    - engine apply manifests --run-id "gitlab-$CI_PIPELINE_ID" --report report.html
  artifacts:
    when: always
    paths: [report.html]
