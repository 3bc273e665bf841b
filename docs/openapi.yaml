openapi: 3.1.0
info:
  title: infraledger
  version: 0.1.0
  description: An append-only, signed history of infrastructure changes.
paths:
  /api/v1/approvals:
    post:
      operationId: approve
      summary: Approve or reject a plan, a pull request's commit, or a pipeline's
        manual step
      tags:
      - approvals
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PostedApproval'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/approvals/awaiting:
    get:
      operationId: list_awaiting
      summary: Plans that need an approval that the caller can give, by pull request
      tags:
      - approvals
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        repository:
                          oneOf:
                          - type: string
                          - type: 'null'
                        pull_request:
                          oneOf:
                          - type: integer
                          - type: 'null'
                        title:
                          oneOf:
                          - type: string
                          - type: 'null'
                        commit:
                          oneOf:
                          - type: string
                          - type: 'null'
                        plans:
                          type: array
                          items:
                            type: object
                            properties:
                              id:
                                type: string
                              url:
                                type: string
                              stack:
                                type: string
                              environment:
                                type: string
                              plan_hash:
                                type: string
                              counts:
                                oneOf:
                                - $ref: '#/components/schemas/Counts'
                                - type: 'null'
                              command:
                                oneOf:
                                - type: string
                                - type: 'null'
                              unmatched_authors:
                                type: array
                                items:
                                  type: string
                            required:
                            - id
                            - url
                            - stack
                            - environment
                            - plan_hash
                            - counts
                            - command
                            - unmatched_authors
                      required:
                      - repository
                      - pull_request
                      - title
                      - commit
                      - plans
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: All of them.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/approvals/batch:
    post:
      operationId: approve_many
      summary: Up to 1,000 decisions, all or none
      tags:
      - approvals
      requestBody:
        content:
          application/json:
            schema:
              type: array
              items:
                $ref: '#/components/schemas/PostedApproval'
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      $ref: '#/components/schemas/Placed'
                required:
                - results
          description: In order.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/attachments:
    post:
      operationId: attach
      summary: Add policy results, waivers or cost to a plan
      tags:
      - attachments
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Attachment'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/break-glass:
    get:
      operationId: list_break_glass
      summary: Each break-glass that is not yet reviewed
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: state
        schema:
          type: string
          enum:
          - all
          - open
          default: open
      tags:
      - break-glass
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        url:
                          type: string
                        state:
                          type: string
                        environment:
                          type: string
                        stack:
                          type: string
                        reason:
                          oneOf:
                          - type: string
                          - type: 'null'
                        duration:
                          oneOf:
                          - type: string
                          - type: 'null'
                        requester:
                          oneOf:
                          - type: string
                          - type: 'null'
                        authorizer:
                          oneOf:
                          - type: string
                          - type: 'null'
                        incident:
                          oneOf:
                          - type: string
                          - type: 'null'
                        requested_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        from:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        until:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        review_due_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        authorized_afterwards:
                          type: boolean
                      required:
                      - id
                      - url
                      - state
                      - environment
                      - stack
                      - reason
                      - duration
                      - requester
                      - authorizer
                      - incident
                      - requested_at
                      - from
                      - until
                      - review_due_at
                      - authorized_afterwards
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: request_break_glass
      summary: Request a break-glass
      tags:
      - break-glass
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/BreakGlassRequest'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/break-glass/{id}:
    get:
      operationId: read_break_glass
      summary: A break-glass, its steps, and what was done under it
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - break-glass
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                allOf:
                - type: object
                  properties:
                    id:
                      type: string
                    url:
                      type: string
                    state:
                      type: string
                    environment:
                      type: string
                    stack:
                      type: string
                    reason:
                      oneOf:
                      - type: string
                      - type: 'null'
                    duration:
                      oneOf:
                      - type: string
                      - type: 'null'
                    requester:
                      oneOf:
                      - type: string
                      - type: 'null'
                    authorizer:
                      oneOf:
                      - type: string
                      - type: 'null'
                    incident:
                      oneOf:
                      - type: string
                      - type: 'null'
                    requested_at:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    from:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    until:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    review_due_at:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    authorized_afterwards:
                      type: boolean
                  required:
                  - id
                  - url
                  - state
                  - environment
                  - stack
                  - reason
                  - duration
                  - requester
                  - authorizer
                  - incident
                  - requested_at
                  - from
                  - until
                  - review_due_at
                  - authorized_afterwards
                - type: object
                  properties:
                    steps:
                      type: array
                      items:
                        type: object
                        properties:
                          step:
                            type: string
                          by:
                            type: string
                          at:
                            type: string
                            format: date-time
                          comment:
                            oneOf:
                            - type: string
                            - type: 'null'
                        required:
                        - step
                        - by
                        - at
                        - comment
                    runs:
                      type: array
                      items:
                        type: object
                        properties:
                          id:
                            type: string
                          stack:
                            type: string
                          environment:
                            type: string
                          phase:
                            type: string
                          status:
                            type: string
                          actor:
                            type: string
                          url:
                            type: string
                          began_at:
                            type: string
                            format: date-time
                        required:
                        - id
                        - stack
                        - environment
                        - phase
                        - status
                        - actor
                        - url
                        - began_at
                    token:
                      oneOf:
                      - type: string
                        description: For its requester alone, while it is active.
                      - type: 'null'
                  required:
                  - steps
                  - runs
                  - token
          description: The break-glass.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/break-glass/{id}/authorize:
    post:
      operationId: authorize_break_glass
      summary: Authorize a request, or a run that declared a break-glass
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - break-glass
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Comment'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/break-glass/{id}/close:
    post:
      operationId: close_break_glass
      summary: End a break-glass early, or withdraw the request
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - break-glass
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Comment'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/break-glass/{id}/review:
    post:
      operationId: review_break_glass
      summary: Review a break-glass that has ended
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - break-glass
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Comment'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/expected-targets:
    post:
      operationId: expect_targets
      summary: Say which targets should report
      tags:
      - expected-targets
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ExpectedTargets'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/exports:
    get:
      operationId: list_exports
      summary: Everybody's exports
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      tags:
      - exports
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        url:
                          type: string
                        requested_by:
                          type: string
                        index:
                          type: integer
                        checkpoint:
                          type: integer
                        percent:
                          type: integer
                        report:
                          oneOf:
                          - type: string
                          - type: 'null'
                        reason:
                          oneOf:
                          - type: string
                          - type: 'null'
                        file_name:
                          oneOf:
                          - type: string
                          - type: 'null'
                        file_url:
                          oneOf:
                          - type: string
                          - type: 'null'
                        sha256:
                          oneOf:
                          - type: string
                          - type: 'null'
                        requested_at:
                          type: string
                          format: date-time
                        format:
                          type: string
                          enum:
                          - csv
                          - jsonl
                          - xlsx
                          - pdf
                          - bundle
                        parameters:
                          type: object
                          description: Nothing in it depends on the clock or on a
                            database of time zones.
                          properties:
                            since:
                              type: string
                              format: date-time
                              description: The period's first instant. Absent means
                                from the start.
                            until:
                              type: string
                              format: date-time
                              description: The first instant after the period. Absent
                                means up to the checkpoint.
                            zone:
                              type: string
                              description: The time zone that the period was given
                                in.
                            local_since:
                              type: string
                              description: '`since` in that zone, with its offset.'
                            local_until:
                              type: string
                              description: '`until` in that zone, with its offset.'
                            query:
                              type: string
                              description: Without `since` and `until`, which have
                                become the period.
                            sample_size:
                              type: integer
                              minimum: 0
                              default: 0
                            seed:
                              type: string
                              description: Chooses the sample.
                            whole_history:
                              type: boolean
                              description: The bundle holds the scope's evidence of
                                any age.
                          required: []
                        state:
                          type: string
                          enum:
                          - waiting
                          - working
                          - ready
                          - failed
                          - removed
                        size:
                          oneOf:
                          - type: integer
                          - type: 'null'
                        expires_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        files:
                          type: array
                          items:
                            type: object
                            properties:
                              format:
                                type: string
                              report:
                                oneOf:
                                - type: string
                                - type: 'null'
                              name:
                                type: string
                              url:
                                type: string
                              size:
                                type: integer
                              sha256:
                                type: string
                            required:
                            - format
                            - report
                            - name
                            - url
                            - size
                            - sha256
                        changes:
                          oneOf:
                          - type: integer
                          - type: 'null'
                        blocked:
                          oneOf:
                          - type: integer
                          - type: 'null'
                      required:
                      - id
                      - url
                      - requested_by
                      - index
                      - checkpoint
                      - percent
                      - report
                      - reason
                      - file_name
                      - file_url
                      - sha256
                      - requested_at
                      - format
                      - parameters
                      - state
                      - size
                      - expires_at
                      - files
                      - changes
                      - blocked
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: request_export
      summary: Ask for an export
      tags:
      - exports
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: An export as a person asks for it. The ledger fixes its
                times and its checkpoint.
              properties:
                format:
                  type: string
                  enum:
                  - csv
                  - jsonl
                  - xlsx
                  - pdf
                  - bundle
                  description: Make only this format. By default every format is made.
                report:
                  type: string
                  maxLength: 255
                  description: Which report a csv or jsonl holds. By default `runs`.
                query:
                  type: string
                  description: In the query language, such as `env:prod`.
                since:
                  type: string
                  maxLength: 255
                  description: A date or a time in `zone`, a time with its offset,
                    or an age such as `90d`.
                until:
                  type: string
                  maxLength: 255
                  description: The same. A time is outside the period, but a date
                    takes in that day.
                zone:
                  type: string
                  maxLength: 255
                  description: An IANA time zone.
                sample:
                  type: integer
                  minimum: 0
                  description: How many changes get an evidence sheet. By default
                    25.
                seed:
                  type: string
                  maxLength: 255
                  description: Any text. It chooses the sample. By default it follows
                    from the log.
                checkpoint:
                  type: integer
                  minimum: 0
                  description: Read only this many entries of the log. By default
                    all.
                whole_history:
                  type: boolean
                  description: Put the scope's evidence of any age in the bundle.
                    The rows are the same.
              required: []
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                allOf:
                - type: object
                  properties:
                    id:
                      type: string
                    url:
                      type: string
                    requested_by:
                      type: string
                    index:
                      type: integer
                    checkpoint:
                      type: integer
                    percent:
                      type: integer
                    report:
                      oneOf:
                      - type: string
                      - type: 'null'
                    reason:
                      oneOf:
                      - type: string
                      - type: 'null'
                    file_name:
                      oneOf:
                      - type: string
                      - type: 'null'
                    file_url:
                      oneOf:
                      - type: string
                      - type: 'null'
                    sha256:
                      oneOf:
                      - type: string
                      - type: 'null'
                    requested_at:
                      type: string
                      format: date-time
                    format:
                      type: string
                      enum:
                      - csv
                      - jsonl
                      - xlsx
                      - pdf
                      - bundle
                    parameters:
                      type: object
                      description: Nothing in it depends on the clock or on a database
                        of time zones.
                      properties:
                        since:
                          type: string
                          format: date-time
                          description: The period's first instant. Absent means from
                            the start.
                        until:
                          type: string
                          format: date-time
                          description: The first instant after the period. Absent
                            means up to the checkpoint.
                        zone:
                          type: string
                          description: The time zone that the period was given in.
                        local_since:
                          type: string
                          description: '`since` in that zone, with its offset.'
                        local_until:
                          type: string
                          description: '`until` in that zone, with its offset.'
                        query:
                          type: string
                          description: Without `since` and `until`, which have become
                            the period.
                        sample_size:
                          type: integer
                          minimum: 0
                          default: 0
                        seed:
                          type: string
                          description: Chooses the sample.
                        whole_history:
                          type: boolean
                          description: The bundle holds the scope's evidence of any
                            age.
                      required: []
                    state:
                      type: string
                      enum:
                      - waiting
                      - working
                      - ready
                      - failed
                      - removed
                    size:
                      oneOf:
                      - type: integer
                      - type: 'null'
                    expires_at:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    files:
                      type: array
                      items:
                        type: object
                        properties:
                          format:
                            type: string
                          report:
                            oneOf:
                            - type: string
                            - type: 'null'
                          name:
                            type: string
                          url:
                            type: string
                          size:
                            type: integer
                          sha256:
                            type: string
                        required:
                        - format
                        - report
                        - name
                        - url
                        - size
                        - sha256
                    changes:
                      oneOf:
                      - type: integer
                      - type: 'null'
                    blocked:
                      oneOf:
                      - type: integer
                      - type: 'null'
                  required:
                  - id
                  - url
                  - requested_by
                  - index
                  - checkpoint
                  - percent
                  - report
                  - reason
                  - file_name
                  - file_url
                  - sha256
                  - requested_at
                  - format
                  - parameters
                  - state
                  - size
                  - expires_at
                  - files
                  - changes
                  - blocked
                - $ref: '#/components/schemas/Placed'
          description: It is in the log. A small export is ready already.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/exports/{id}:
    get:
      operationId: read_export
      summary: An export, with its progress
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - exports
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  requested_by:
                    type: string
                  index:
                    type: integer
                  checkpoint:
                    type: integer
                  percent:
                    type: integer
                  report:
                    oneOf:
                    - type: string
                    - type: 'null'
                  reason:
                    oneOf:
                    - type: string
                    - type: 'null'
                  file_name:
                    oneOf:
                    - type: string
                    - type: 'null'
                  file_url:
                    oneOf:
                    - type: string
                    - type: 'null'
                  sha256:
                    oneOf:
                    - type: string
                    - type: 'null'
                  requested_at:
                    type: string
                    format: date-time
                  format:
                    type: string
                    enum:
                    - csv
                    - jsonl
                    - xlsx
                    - pdf
                    - bundle
                  parameters:
                    type: object
                    description: Nothing in it depends on the clock or on a database
                      of time zones.
                    properties:
                      since:
                        type: string
                        format: date-time
                        description: The period's first instant. Absent means from
                          the start.
                      until:
                        type: string
                        format: date-time
                        description: The first instant after the period. Absent means
                          up to the checkpoint.
                      zone:
                        type: string
                        description: The time zone that the period was given in.
                      local_since:
                        type: string
                        description: '`since` in that zone, with its offset.'
                      local_until:
                        type: string
                        description: '`until` in that zone, with its offset.'
                      query:
                        type: string
                        description: Without `since` and `until`, which have become
                          the period.
                      sample_size:
                        type: integer
                        minimum: 0
                        default: 0
                      seed:
                        type: string
                        description: Chooses the sample.
                      whole_history:
                        type: boolean
                        description: The bundle holds the scope's evidence of any
                          age.
                    required: []
                  state:
                    type: string
                    enum:
                    - waiting
                    - working
                    - ready
                    - failed
                    - removed
                  size:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  expires_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  files:
                    type: array
                    items:
                      type: object
                      properties:
                        format:
                          type: string
                        report:
                          oneOf:
                          - type: string
                          - type: 'null'
                        name:
                          type: string
                        url:
                          type: string
                        size:
                          type: integer
                        sha256:
                          type: string
                      required:
                      - format
                      - report
                      - name
                      - url
                      - size
                      - sha256
                  changes:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  blocked:
                    oneOf:
                    - type: integer
                    - type: 'null'
                required:
                - id
                - url
                - requested_by
                - index
                - checkpoint
                - percent
                - report
                - reason
                - file_name
                - file_url
                - sha256
                - requested_at
                - format
                - parameters
                - state
                - size
                - expires_at
                - files
                - changes
                - blocked
          description: Ask again while it is waiting or working.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/exports/{id}/file:
    get:
      operationId: download_export
      summary: An export's file
      parameters:
      - in: query
        name: format
        schema:
          type: string
        description: One of its `files`. By default the export's `format`.
      - in: path
        name: id
        schema:
          type: string
        required: true
      - in: query
        name: report
        schema:
          type: string
        description: Which report, for `csv` and `jsonl`. By default `runs`.
      tags:
      - exports
      security:
      - token: []
      responses:
        '200':
          content:
            text/csv; charset=utf-8:
              schema:
                type: string
                format: binary
            application/jsonl:
              schema:
                type: string
                format: binary
            application/vnd.openxmlformats-officedocument.spreadsheetml.sheet:
              schema:
                type: string
                format: binary
            application/pdf:
              schema:
                type: string
                format: binary
            application/zip:
              schema:
                type: string
                format: binary
          description: The file. An export that is not ready has none.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/exports/{id}/repeat:
    post:
      operationId: repeat_export
      summary: Make an export again, with the same parameters and at the same checkpoint
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - exports
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                allOf:
                - type: object
                  properties:
                    id:
                      type: string
                    url:
                      type: string
                    requested_by:
                      type: string
                    index:
                      type: integer
                    checkpoint:
                      type: integer
                    percent:
                      type: integer
                    report:
                      oneOf:
                      - type: string
                      - type: 'null'
                    reason:
                      oneOf:
                      - type: string
                      - type: 'null'
                    file_name:
                      oneOf:
                      - type: string
                      - type: 'null'
                    file_url:
                      oneOf:
                      - type: string
                      - type: 'null'
                    sha256:
                      oneOf:
                      - type: string
                      - type: 'null'
                    requested_at:
                      type: string
                      format: date-time
                    format:
                      type: string
                      enum:
                      - csv
                      - jsonl
                      - xlsx
                      - pdf
                      - bundle
                    parameters:
                      type: object
                      description: Nothing in it depends on the clock or on a database
                        of time zones.
                      properties:
                        since:
                          type: string
                          format: date-time
                          description: The period's first instant. Absent means from
                            the start.
                        until:
                          type: string
                          format: date-time
                          description: The first instant after the period. Absent
                            means up to the checkpoint.
                        zone:
                          type: string
                          description: The time zone that the period was given in.
                        local_since:
                          type: string
                          description: '`since` in that zone, with its offset.'
                        local_until:
                          type: string
                          description: '`until` in that zone, with its offset.'
                        query:
                          type: string
                          description: Without `since` and `until`, which have become
                            the period.
                        sample_size:
                          type: integer
                          minimum: 0
                          default: 0
                        seed:
                          type: string
                          description: Chooses the sample.
                        whole_history:
                          type: boolean
                          description: The bundle holds the scope's evidence of any
                            age.
                      required: []
                    state:
                      type: string
                      enum:
                      - waiting
                      - working
                      - ready
                      - failed
                      - removed
                    size:
                      oneOf:
                      - type: integer
                      - type: 'null'
                    expires_at:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    files:
                      type: array
                      items:
                        type: object
                        properties:
                          format:
                            type: string
                          report:
                            oneOf:
                            - type: string
                            - type: 'null'
                          name:
                            type: string
                          url:
                            type: string
                          size:
                            type: integer
                          sha256:
                            type: string
                        required:
                        - format
                        - report
                        - name
                        - url
                        - size
                        - sha256
                    changes:
                      oneOf:
                      - type: integer
                      - type: 'null'
                    blocked:
                      oneOf:
                      - type: integer
                      - type: 'null'
                  required:
                  - id
                  - url
                  - requested_by
                  - index
                  - checkpoint
                  - percent
                  - report
                  - reason
                  - file_name
                  - file_url
                  - sha256
                  - requested_at
                  - format
                  - parameters
                  - state
                  - size
                  - expires_at
                  - files
                  - changes
                  - blocked
                - $ref: '#/components/schemas/Placed'
          description: It is in the log. A small export is ready already.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/findings:
    get:
      operationId: list_findings
      summary: Open findings, newest first
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: q
        schema:
          type: string
        description: A query, such as `env:prod since:7d`.
      tags:
      - findings
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        control:
                          type: string
                        stack:
                          type: string
                        environment:
                          type: string
                        message:
                          type: string
                        run:
                          oneOf:
                          - type: string
                          - type: 'null'
                        opened_at:
                          type: string
                          format: date-time
                      required:
                      - id
                      - control
                      - stack
                      - environment
                      - message
                      - run
                      - opened_at
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                  query:
                    type: string
                    description: '`q` as it was read, such as `env:prod` for `prod`.'
                  warnings:
                    type: array
                    items:
                      type: string
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/findings/{id}/resolve:
    post:
      operationId: resolve_finding
      summary: Take a finding off the open list, with a reason
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - findings
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Resolution'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/gate:
    post:
      operationId: ask_gate
      description: Send its record, with the key that it will have. `phase` is `apply`
        unless given. It is logged.
      summary: May this apply or state operation begin?
      tags:
      - gate
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: One execution against a stack in an environment.
              properties:
                stack:
                  type: string
                  maxLength: 255
                  description: One state file, root module or deployable unit.
                environment:
                  type: string
                  maxLength: 255
                phase:
                  type: string
                  enum:
                  - plan
                  - apply
                  - drift
                  - state
                status:
                  type: string
                  enum:
                  - started
                  - succeeded
                  - failed
                  - cancelled
                  - blocked
                  description: '`blocked` never got going: a gate, a lock or a stale
                    plan.'
                key:
                  type: string
                  maxLength: 255
                  description: The sender's name for the run, unique within its target.
                started_at:
                  type: string
                  format: date-time
                finished_at:
                  type: string
                  format: date-time
                repository:
                  type: string
                  description: Any clone URL; kept as host/path.
                commit:
                  type: string
                ref:
                  type: string
                pull_requests:
                  type: array
                  items:
                    $ref: '#/components/schemas/PullRequest'
                history:
                  $ref: '#/components/schemas/History'
                  description: Without it, the run carries the pull requests that
                    it names.
                actor:
                  type: string
                  description: Who started it.
                intent:
                  type: string
                  description: Why.
                ticket:
                  type: string
                pipeline:
                  $ref: '#/components/schemas/Pipeline'
                tool:
                  $ref: '#/components/schemas/Tool'
                state:
                  $ref: '#/components/schemas/State'
                plan:
                  $ref: '#/components/schemas/Plan'
                result:
                  $ref: '#/components/schemas/Result'
                approvals:
                  type: array
                  items:
                    $ref: '#/components/schemas/Approval'
                policy_results:
                  type: array
                  items:
                    $ref: '#/components/schemas/PolicyResult'
                waivers:
                  type: array
                  items:
                    $ref: '#/components/schemas/Waiver'
                break_glass:
                  $ref: '#/components/schemas/BreakGlass'
                cost:
                  $ref: '#/components/schemas/Cost'
                depends_on:
                  type: array
                  items:
                    type: string
                  description: Stacks that this one reads.
                reads_state:
                  type: array
                  items:
                    type: string
                  description: The keys of other states that it reads.
                dependencies:
                  type: array
                  items:
                    $ref: '#/components/schemas/Dependency'
                rollback_of:
                  type: string
                  description: The id of the run that this one undoes.
                promotes:
                  type: string
                  description: The id of the run that this one repeats in a later
                    environment.
                labels:
                  type: object
                  additionalProperties:
                    type: string
                reader_warnings:
                  type: array
                  items:
                    type: string
                  description: What the client could not read in full.
              required:
              - stack
              - environment
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                allOf:
                - $ref: '#/components/schemas/Placed'
                - type: object
                  properties:
                    allowed:
                      type: boolean
                    approval_url:
                      oneOf:
                      - type: string
                      - type: 'null'
                    memories:
                      type: array
                      items:
                        type: object
                        properties:
                          kind:
                            type: string
                          message:
                            type: string
                          environment:
                            type: string
                          url:
                            type: string
                          at:
                            type: string
                            format: date-time
                          reason:
                            oneOf:
                            - type: string
                            - type: 'null'
                          resources:
                            type: array
                            items:
                              type: string
                          resource_count:
                            type: integer
                        required:
                        - kind
                        - message
                        - environment
                        - url
                        - at
                        - reason
                        - resources
                        - resource_count
                    verdict:
                      type:
                      - string
                      - 'null'
                      enum:
                      - compliant
                      - excepted
                      - violation
                      - unjudged
                      - null
                    findings:
                      type: array
                      items:
                        $ref: '#/components/schemas/Finding'
                  required:
                  - allowed
                  - approval_url
                  - memories
                  - verdict
                  - findings
                - properties:
                    send_values:
                      type: object
                      properties:
                        hide_values:
                          type: array
                          items:
                            type: string
                      required:
                      - hide_values
                      description: Present if the ledger wants this run's values,
                        at /api/v1/runs/{id}/values.
          description: Go ahead only if `allowed`.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/history:
    post:
      operationId: ask_history
      summary: How far back must this run list its commits?
      tags:
      - history
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/HistoryRequest'
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/HistoryResponse'
          description: As of now.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/imports:
    post:
      operationId: import_runs
      description: All or none. Imported runs are never judged, and are no evidence
        for other runs.
      summary: Import up to 1,000 earlier runs
      tags:
      - imports
      requestBody:
        content:
          application/json:
            schema:
              type: array
              items:
                $ref: '#/components/schemas/Run'
          application/jsonl:
            schema:
              type: string
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        status:
                          type: integer
                        id:
                          type: string
                        index:
                          type: integer
                        receipt:
                          type: string
                        warnings:
                          type: array
                          items:
                            type: string
                      required:
                      - status
                      - id
                      - index
                      - receipt
                      - warnings
                required:
                - results
          description: A result for each, in order.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/incidents:
    get:
      operationId: list_incidents
      summary: The open incidents, latest first
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: state
        schema:
          type: string
          enum:
          - all
          - open
          default: open
      tags:
      - incidents
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        url:
                          type: string
                        title:
                          type: string
                        environment:
                          oneOf:
                          - type: string
                          - type: 'null'
                        stack:
                          oneOf:
                          - type: string
                          - type: 'null'
                        break_glass:
                          oneOf:
                          - type: string
                          - type: 'null'
                        state:
                          type: string
                          enum:
                          - open
                          - closed
                        began_at:
                          type: string
                          format: date-time
                        closed_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        causes:
                          type: array
                          items:
                            type: string
                            description: A run's id.
                        outside_causes:
                          type: array
                          items:
                            type: string
                            description: An outside change's id.
                      required:
                      - id
                      - url
                      - title
                      - environment
                      - stack
                      - break_glass
                      - state
                      - began_at
                      - closed_at
                      - causes
                      - outside_causes
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: open_incident
      summary: Open an incident
      tags:
      - incidents
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Something happened to the incident that is the entry's
                subject.
              properties:
                event:
                  type: string
                  enum:
                  - opened
                  - linked
                  - unlinked
                  - cause-marked
                  - rollback-marked
                  - ruled-out
                  - noted
                  - corrected
                  - closed
                  - reopened
                title:
                  type: string
                environment:
                  type: string
                  maxLength: 255
                  description: Where it showed. In a correction, `*` takes it away.
                stack:
                  type: string
                  maxLength: 255
                  description: Where it showed. In a correction, `*` takes it away.
                at:
                  type: string
                  format: date-time
                  description: When it began, ended or was seen, if that was earlier
                    than now.
                run:
                  type: string
                  description: A run's id, or the address of its page.
                text:
                  type: string
                  description: A note, why the run was the cause, or how it ended.
                break_glass:
                  type: string
                  description: 'Set by the ledger: the break-glass that opened it.'
                outside_change:
                  type: string
                  description: 'In place of `run`: the id of a change outside the
                    pipeline.'
                rollback_of:
                  type: string
                  description: The run that `run` rolled back. By default, the cause.
              required: []
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/incidents/{id}:
    get:
      operationId: read_incident
      summary: An incident, its runs and its timeline
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - incidents
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                allOf:
                - type: object
                  properties:
                    id:
                      type: string
                    url:
                      type: string
                    title:
                      type: string
                    environment:
                      oneOf:
                      - type: string
                      - type: 'null'
                    stack:
                      oneOf:
                      - type: string
                      - type: 'null'
                    break_glass:
                      oneOf:
                      - type: string
                      - type: 'null'
                    state:
                      type: string
                      enum:
                      - open
                      - closed
                    began_at:
                      type: string
                      format: date-time
                    closed_at:
                      oneOf:
                      - type: string
                        format: date-time
                      - type: 'null'
                    causes:
                      type: array
                      items:
                        type: string
                        description: A run's id.
                    outside_causes:
                      type: array
                      items:
                        type: string
                        description: An outside change's id.
                  required:
                  - id
                  - url
                  - title
                  - environment
                  - stack
                  - break_glass
                  - state
                  - began_at
                  - closed_at
                  - causes
                  - outside_causes
                - type: object
                  properties:
                    runs:
                      type: array
                      items:
                        type: object
                        properties:
                          id:
                            oneOf:
                            - type: string
                            - type: 'null'
                          stack:
                            oneOf:
                            - type: string
                            - type: 'null'
                          environment:
                            oneOf:
                            - type: string
                            - type: 'null'
                          phase:
                            oneOf:
                            - type: string
                            - type: 'null'
                          status:
                            oneOf:
                            - type: string
                            - type: 'null'
                          verdict:
                            oneOf:
                            - type: string
                            - type: 'null'
                          actor:
                            oneOf:
                            - type: string
                            - type: 'null'
                          intent:
                            oneOf:
                            - type: string
                            - type: 'null'
                          reason:
                            oneOf:
                            - type: string
                            - type: 'null'
                          rollback_of:
                            oneOf:
                            - type: string
                            - type: 'null'
                          role:
                            type: string
                            enum:
                            - cause
                            - ruled-out
                            - rollback
                            - break-glass
                            - linked
                          began_at:
                            type: string
                            format: date-time
                          url:
                            type: string
                        required:
                        - id
                        - stack
                        - environment
                        - phase
                        - status
                        - verdict
                        - actor
                        - intent
                        - reason
                        - rollback_of
                        - role
                        - began_at
                        - url
                    outside_changes:
                      type: array
                      items:
                        type: object
                        properties:
                          id:
                            type: string
                          url:
                            type: string
                          person:
                            oneOf:
                            - type: string
                            - type: 'null'
                          message:
                            oneOf:
                            - type: string
                            - type: 'null'
                          reason:
                            oneOf:
                            - type: string
                            - type: 'null'
                          role:
                            type: string
                            enum:
                            - cause
                            - ruled-out
                            - linked
                          began_at:
                            type: string
                            format: date-time
                        required:
                        - id
                        - url
                        - person
                        - message
                        - reason
                        - role
                        - began_at
                    timeline:
                      type: array
                      items:
                        type: object
                        properties:
                          kind:
                            type: string
                          what:
                            type: string
                          by:
                            oneOf:
                            - type: string
                            - type: 'null'
                          text:
                            oneOf:
                            - type: string
                            - type: 'null'
                          run:
                            oneOf:
                            - type: string
                            - type: 'null'
                          outside_change:
                            oneOf:
                            - type: string
                            - type: 'null'
                          at:
                            type: string
                            format: date-time
                          written_at:
                            oneOf:
                            - type: string
                              format: date-time
                            - type: 'null'
                          corrections:
                            type: array
                            items:
                              type: object
                              properties:
                                field:
                                  type: string
                                before:
                                  oneOf:
                                  - type: string
                                  - type: 'null'
                                after:
                                  oneOf:
                                  - type: string
                                  - type: 'null'
                              required:
                              - field
                              - before
                              - after
                        required:
                        - kind
                        - what
                        - by
                        - text
                        - run
                        - outside_change
                        - at
                        - written_at
                        - corrections
                  required:
                  - runs
                  - outside_changes
                  - timeline
          description: The incident.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/incidents/{id}/events:
    post:
      operationId: change_incident
      summary: Link, mark or rule out a change, add a note, correct, close or reopen
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - incidents
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/IncidentChange'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/incidents/{id}/export:
    get:
      operationId: export_incident
      summary: The incident as Markdown, for a post-mortem
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      - in: query
        name: tz
        schema:
          type: string
          default: UTC
        description: A zone, such as `Europe/Berlin`.
      tags:
      - incidents
      security:
      - token: []
      responses:
        '200':
          content:
            text/markdown:
              schema:
                type: string
          description: The document.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/investigation:
    get:
      operationId: investigate
      summary: The changes before a moment, likeliest cause first, and what was true
        at it
      parameters:
      - in: query
        name: at
        schema:
          type: string
          default: now
        description: A time, in UTC unless it says, or `2h ago`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: How many suspects, up to 1,000.
      - in: query
        name: q
        schema:
          type: string
        description: A query, such as `env:prod since:7d`.
      - in: query
        name: window
        schema:
          type: string
          default: 24h
        description: How far back to look.
      tags:
      - investigation
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  at:
                    type: string
                    format: date-time
                  window:
                    type: string
                  total:
                    type: integer
                  cut:
                    type: boolean
                  suspects:
                    type: array
                    items:
                      type: object
                      properties:
                        stack:
                          type: string
                        environment:
                          type: string
                        run:
                          oneOf:
                          - type: string
                          - type: 'null'
                        outside_change:
                          oneOf:
                          - type: string
                          - type: 'null'
                        url:
                          type: string
                        began_at:
                          type: string
                          format: date-time
                        score:
                          type: number
                        reasons:
                          type: array
                          items:
                            type: string
                        signals:
                          type: array
                          items:
                            type: string
                        only_noticed:
                          type: boolean
                        rollout:
                          oneOf:
                          - type: string
                          - type: 'null'
                        other_applies:
                          type: array
                          items:
                            type: object
                            properties:
                              stack:
                                type: string
                              environment:
                                type: string
                              run:
                                type: string
                              began_at:
                                type: string
                                format: date-time
                              score:
                                type: number
                              signals:
                                type: array
                                items:
                                  type: string
                            required:
                            - stack
                            - environment
                            - run
                            - began_at
                            - score
                            - signals
                        title:
                          oneOf:
                          - type: string
                          - type: 'null'
                        intent:
                          oneOf:
                          - type: string
                          - type: 'null'
                        authors:
                          type: array
                          items:
                            type: string
                        approvers:
                          type: array
                          items:
                            type: string
                        exceptions:
                          type: array
                          items:
                            type: object
                            properties:
                              kind:
                                type: string
                              message:
                                type: string
                            required:
                            - kind
                            - message
                      required:
                      - stack
                      - environment
                      - run
                      - outside_change
                      - url
                      - began_at
                      - score
                      - reasons
                      - signals
                      - only_noticed
                      - rollout
                      - other_applies
                      - title
                      - intent
                      - authors
                      - approvers
                      - exceptions
                  after:
                    type: array
                    items:
                      type: object
                      properties:
                        stack:
                          type: string
                        environment:
                          type: string
                        run:
                          type: string
                        began_at:
                          type: string
                          format: date-time
                        intent:
                          oneOf:
                          - type: string
                          - type: 'null'
                      required:
                      - stack
                      - environment
                      - run
                      - began_at
                      - intent
                  context:
                    type: object
                    properties:
                      waivers:
                        type: array
                        items:
                          type: object
                          properties:
                            stack:
                              type: string
                            environment:
                              type: string
                            id:
                              type: string
                            policy:
                              type: string
                            reason:
                              oneOf:
                              - type: string
                              - type: 'null'
                            granted_by:
                              oneOf:
                              - type: string
                              - type: 'null'
                            ends_at:
                              oneOf:
                              - type: string
                                format: date-time
                              - type: 'null'
                          required:
                          - stack
                          - environment
                          - id
                          - policy
                          - reason
                          - granted_by
                          - ends_at
                      break_glass:
                        type: array
                        items:
                          type: object
                          properties:
                            stack:
                              type: string
                            environment:
                              type: string
                            id:
                              type: string
                            state:
                              type: string
                            reason:
                              oneOf:
                              - type: string
                              - type: 'null'
                            requester:
                              oneOf:
                              - type: string
                              - type: 'null'
                          required:
                          - stack
                          - environment
                          - id
                          - state
                          - reason
                          - requester
                      drift:
                        type: array
                        items:
                          type: object
                          properties:
                            stack:
                              type: string
                            environment:
                              type: string
                            run:
                              type: string
                            since:
                              type: string
                              format: date-time
                            resources:
                              type: array
                              items:
                                type: string
                          required:
                          - stack
                          - environment
                          - run
                          - since
                          - resources
                      degraded:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                            status:
                              oneOf:
                              - type: string
                              - type: 'null'
                            detail:
                              oneOf:
                              - type: string
                              - type: 'null'
                            environment:
                              oneOf:
                              - type: string
                              - type: 'null'
                            stack:
                              oneOf:
                              - type: string
                              - type: 'null'
                            run:
                              oneOf:
                              - type: string
                              - type: 'null'
                            sender:
                              oneOf:
                              - type: string
                              - type: 'null'
                            began_at:
                              oneOf:
                              - type: string
                                format: date-time
                              - type: 'null'
                            ended_at:
                              oneOf:
                              - type: string
                                format: date-time
                              - type: 'null'
                          required:
                          - name
                          - status
                          - detail
                          - environment
                          - stack
                          - run
                          - sender
                          - began_at
                          - ended_at
                      commits:
                        type: array
                        items:
                          type: object
                          properties:
                            stack:
                              type: string
                            environment:
                              type: string
                            run:
                              oneOf:
                              - type: string
                              - type: 'null'
                            commit:
                              oneOf:
                              - type: string
                              - type: 'null'
                          required:
                          - stack
                          - environment
                          - run
                          - commit
                    required:
                    - waivers
                    - break_glass
                    - drift
                    - degraded
                    - commits
                  query:
                    type: string
                    description: '`q` as it was read, such as `env:prod` for `prod`.'
                  warnings:
                    type: array
                    items:
                      type: string
                required:
                - at
                - window
                - total
                - cut
                - suspects
                - after
                - context
          description: The suspects and their context.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/log/checkpoint:
    get:
      operationId: read_checkpoint
      summary: The log's size and root, signed
      tags:
      - log
      responses:
        '200':
          content:
            text/plain:
              schema:
                type: string
          description: A C2SP checkpoint.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/log/consistency:
    get:
      operationId: prove_consistency
      summary: Prove that the log at one size extends the log at a smaller one
      parameters:
      - in: query
        name: from
        schema:
          type: integer
        required: true
      - in: query
        name: to
        schema:
          type: integer
        required: true
      tags:
      - log
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  proof:
                    type: array
                    items:
                      type: string
                required:
                - proof
          description: RFC 6962, in base64.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/log/entries:
    get:
      operationId: list_entries
      description: Large bodies make a page shorter than `count`. Go on from where
        it ends, until one is empty.
      summary: Entries, byte for byte
      parameters:
      - in: query
        name: count
        schema:
          type: integer
          default: 1000
      - in: query
        name: start
        schema:
          type: integer
          default: 0
      tags:
      - log
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  entries:
                    type: array
                    items:
                      type: object
                      properties:
                        envelope:
                          type: string
                        body:
                          type:
                          - string
                          - 'null'
                          description: Null once a redaction has dropped it.
                        salt:
                          type:
                          - string
                          - 'null'
                          description: Null once a redaction has dropped it.
                        redacted_by:
                          type: integer
                        replacement:
                          type: string
                      required:
                      - envelope
                      - body
                      - salt
                required:
                - entries
          description: Empty past the end.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/log/key:
    get:
      operationId: read_key
      summary: The key that verifies checkpoints and receipts
      tags:
      - log
      responses:
        '200':
          content:
            text/plain:
              schema:
                type: string
          description: A signed-note verifier key.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/log/keys:
    get:
      operationId: list_key_changes
      description: Each handover is signed by both of its keys, and each receipt proves
        its entry to be in the log.
      summary: The key in force, and every change of key that led to it
      tags:
      - log
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  key:
                    type: string
                  changes:
                    type: array
                    items:
                      type: object
                      properties:
                        index:
                          type: integer
                        key:
                          type: string
                        handover:
                          type: string
                        receipt:
                          type: string
                      required:
                      - index
                      - key
                      - handover
                      - receipt
                required:
                - key
                - changes
          description: Oldest first.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/look-ups:
    post:
      operationId: share_look_up
      description: A result is given only for targets that its sender could have recorded.
      summary: Share a look-up in the forge among a pipeline run's jobs
      tags:
      - look-ups
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/LookUpRequest'
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LookUpResponse'
          description: The result, if any.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/plans/{id}:
    get:
      operationId: read_plan
      summary: A plan as the gate would judge it now, by its id or that of a run that
        has it
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - plans
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  stack:
                    type: string
                  environment:
                    type: string
                  plan_hash:
                    type: string
                  counts:
                    oneOf:
                    - $ref: '#/components/schemas/Counts'
                    - type: 'null'
                  command:
                    oneOf:
                    - type: string
                    - type: 'null'
                  unmatched_authors:
                    type: array
                    items:
                      type: string
                  run:
                    $ref: '#/components/schemas/Run'
                  allowed:
                    type: boolean
                  remarks:
                    type: array
                    items:
                      type: string
                  verdict:
                    type:
                    - string
                    - 'null'
                    enum:
                    - compliant
                    - excepted
                    - violation
                    - unjudged
                    - null
                  findings:
                    type: array
                    items:
                      $ref: '#/components/schemas/Finding'
                required:
                - id
                - url
                - stack
                - environment
                - plan_hash
                - counts
                - command
                - unmatched_authors
                - run
                - allowed
                - remarks
                - verdict
                - findings
          description: The plan.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/pull-request-comments:
    post:
      operationId: ask_pull_request_comment
      description: Nothing is logged. Targets outside the token's scope count towards
        the state, and are not named.
      summary: A pull request's comment and commit status
      tags:
      - pull-request-comments
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CommentRequest'
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommentResponse'
          description: As of now.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/redactions:
    get:
      operationId: list_redactions
      summary: Redactions. An auditor sees the confirmed ones
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      tags:
      - redactions
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        url:
                          type: string
                        reason:
                          type: string
                        pseudonym:
                          type: string
                        proposed_by:
                          type: string
                        state:
                          type: string
                          enum:
                          - pending
                          - confirmed
                          - withdrawn
                        proposed_at:
                          type: string
                          format: date-time
                        settled_by:
                          oneOf:
                          - type: string
                          - type: 'null'
                        settled_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        index:
                          oneOf:
                          - type: integer
                          - type: 'null'
                        entry_count:
                          type: integer
                        warnings:
                          type: array
                          items:
                            type: string
                      required:
                      - id
                      - url
                      - reason
                      - pseudonym
                      - proposed_by
                      - state
                      - proposed_at
                      - settled_by
                      - settled_at
                      - index
                      - entry_count
                      - warnings
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: propose_redaction
      summary: Propose a redaction, and preview it
      tags:
      - redactions
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Asks for a text to be taken out of the ledger. It is never
                an entry.
              properties:
                text:
                  type: string
                  description: Matched whole, in any letter case, wherever it stands.
                    It is not stored.
                reason:
                  type: string
                  description: It stays in the log, so it must not hold the text.
              required:
              - text
              - reason
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  reason:
                    type: string
                  pseudonym:
                    type: string
                  proposed_by:
                    type: string
                  state:
                    type: string
                    enum:
                    - pending
                    - confirmed
                    - withdrawn
                  proposed_at:
                    type: string
                    format: date-time
                  settled_by:
                    oneOf:
                    - type: string
                    - type: 'null'
                  settled_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  index:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  entry_count:
                    type: integer
                  warnings:
                    type: array
                    items:
                      type: string
                  entries:
                    type: array
                    items:
                      type: object
                      properties:
                        index:
                          type: integer
                        kind:
                          type: string
                        stack:
                          oneOf:
                          - type: string
                          - type: 'null'
                        environment:
                          oneOf:
                          - type: string
                          - type: 'null'
                        run:
                          oneOf:
                          - type: string
                          - type: 'null'
                        places:
                          type: array
                          items:
                            type: object
                            properties:
                              pointer:
                                type: string
                              reads:
                                type: string
                            required:
                            - pointer
                            - reads
                      required:
                      - index
                      - kind
                      - stack
                      - environment
                      - run
                      - places
                required:
                - id
                - url
                - reason
                - pseudonym
                - proposed_by
                - state
                - proposed_at
                - settled_by
                - settled_at
                - index
                - entry_count
                - warnings
                - entries
          description: With up to 100 entries, masked.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/redactions/{id}:
    get:
      operationId: read_redaction
      summary: A redaction, and the entries that it touches
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      - in: query
        name: skip
        schema:
          type: integer
          default: 0
        description: How many entries to pass over.
      tags:
      - redactions
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  reason:
                    type: string
                  pseudonym:
                    type: string
                  proposed_by:
                    type: string
                  state:
                    type: string
                    enum:
                    - pending
                    - confirmed
                    - withdrawn
                  proposed_at:
                    type: string
                    format: date-time
                  settled_by:
                    oneOf:
                    - type: string
                    - type: 'null'
                  settled_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  index:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  entry_count:
                    type: integer
                  warnings:
                    type: array
                    items:
                      type: string
                  entries:
                    type: array
                    items:
                      type: object
                      properties:
                        index:
                          type: integer
                        kind:
                          type: string
                        stack:
                          oneOf:
                          - type: string
                          - type: 'null'
                        environment:
                          oneOf:
                          - type: string
                          - type: 'null'
                        run:
                          oneOf:
                          - type: string
                          - type: 'null'
                        places:
                          type: array
                          items:
                            type: object
                            properties:
                              pointer:
                                type: string
                              reads:
                                type: string
                            required:
                            - pointer
                            - reads
                      required:
                      - index
                      - kind
                      - stack
                      - environment
                      - run
                      - places
                required:
                - id
                - url
                - reason
                - pseudonym
                - proposed_by
                - state
                - proposed_at
                - settled_by
                - settled_at
                - index
                - entry_count
                - warnings
                - entries
          description: With up to 100 entries, masked.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/redactions/{id}/confirm:
    post:
      operationId: confirm_redaction
      summary: Confirm another admin's proposal. This cannot be undone
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - redactions
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: The text is gone.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/redactions/{id}/withdraw:
    post:
      operationId: withdraw_redaction
      summary: Withdraw a proposal
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - redactions
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  reason:
                    type: string
                  pseudonym:
                    type: string
                  proposed_by:
                    type: string
                  state:
                    type: string
                    enum:
                    - pending
                    - confirmed
                    - withdrawn
                  proposed_at:
                    type: string
                    format: date-time
                  settled_by:
                    oneOf:
                    - type: string
                    - type: 'null'
                  settled_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  index:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  entry_count:
                    type: integer
                  warnings:
                    type: array
                    items:
                      type: string
                required:
                - id
                - url
                - reason
                - pseudonym
                - proposed_by
                - state
                - proposed_at
                - settled_by
                - settled_at
                - index
                - entry_count
                - warnings
          description: Withdrawn.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/resources/history:
    get:
      operationId: resource_history
      summary: Each run that touched a resource, across moves, newest first
      parameters:
      - in: query
        name: address
        schema:
          type: string
        description: A whole address, present or former.
        required: true
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: environment
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: stack
        schema:
          type: string
      tags:
      - resources
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        run:
                          type: string
                        address:
                          type: string
                        stack:
                          type: string
                        environment:
                          type: string
                        phase:
                          type: string
                        status:
                          type: string
                        action:
                          oneOf:
                          - type: string
                          - type: 'null'
                        outcome:
                          oneOf:
                          - type: string
                          - type: 'null'
                        moved_from:
                          oneOf:
                          - type: string
                          - type: 'null'
                        actor:
                          oneOf:
                          - type: string
                          - type: 'null'
                        intent:
                          oneOf:
                          - type: string
                          - type: 'null'
                        commit:
                          oneOf:
                          - type: string
                          - type: 'null'
                        began_at:
                          type: string
                          format: date-time
                        attributes:
                          type: array
                          items:
                            type: string
                        drifted:
                          oneOf:
                          - type: array
                            items:
                              type: string
                          - type: 'null'
                        imported:
                          type: boolean
                        authors:
                          type: array
                          items:
                            type: string
                      required:
                      - run
                      - address
                      - stack
                      - environment
                      - phase
                      - status
                      - action
                      - outcome
                      - moved_from
                      - actor
                      - intent
                      - commit
                      - began_at
                      - attributes
                      - drifted
                      - imported
                      - authors
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/rollouts:
    get:
      operationId: list_rollouts
      summary: The rollouts with a run that matches, by their newest
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: q
        schema:
          type: string
        description: A query, such as `env:prod since:7d`.
      tags:
      - rollouts
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        url:
                          type: string
                        pull_request:
                          oneOf:
                          - type: integer
                          - type: 'null'
                        repository:
                          oneOf:
                          - type: string
                          - type: 'null'
                        commit:
                          oneOf:
                          - type: string
                          - type: 'null'
                        title:
                          oneOf:
                          - type: string
                          - type: 'null'
                        author:
                          oneOf:
                          - type: string
                          - type: 'null'
                        intent:
                          oneOf:
                          - type: string
                          - type: 'null'
                        ticket:
                          oneOf:
                          - type: string
                          - type: 'null'
                        status:
                          type: string
                          enum:
                          - open
                          - merged
                          - closed
                        state:
                          type: string
                          enum:
                          - failed
                          - rolled-back
                          - blocked
                          - awaiting-approval
                          - waiting
                          - planned
                          - applied
                        began_at:
                          type: string
                          format: date-time
                        last_run_at:
                          type: string
                          format: date-time
                        merged_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        targets:
                          type: array
                          items:
                            type: object
                            properties:
                              stack:
                                type: string
                              environment:
                                type: string
                              state:
                                type: string
                                enum:
                                - failed
                                - rolled-back
                                - blocked
                                - awaiting-approval
                                - waiting
                                - planned
                                - applied
                              note:
                                oneOf:
                                - type: string
                                - type: 'null'
                              has_changes:
                                type: boolean
                              run:
                                oneOf:
                                - type: string
                                - type: 'null'
                              unapplied_since:
                                oneOf:
                                - type: string
                                  format: date-time
                                - type: 'null'
                            required:
                            - stack
                            - environment
                            - state
                            - note
                            - has_changes
                            - run
                            - unapplied_since
                      required:
                      - id
                      - url
                      - pull_request
                      - repository
                      - commit
                      - title
                      - author
                      - intent
                      - ticket
                      - status
                      - state
                      - began_at
                      - last_run_at
                      - merged_at
                      - targets
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                  query:
                    type: string
                    description: '`q` as it was read, such as `env:prod` for `prod`.'
                  warnings:
                    type: array
                    items:
                      type: string
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/rollouts/{id}:
    get:
      operationId: read_rollout
      summary: Read a rollout
      parameters:
      - in: path
        name: id
        schema:
          type: string
          format: uuid
        required: true
      tags:
      - rollouts
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  url:
                    type: string
                  pull_request:
                    oneOf:
                    - type: integer
                    - type: 'null'
                  repository:
                    oneOf:
                    - type: string
                    - type: 'null'
                  commit:
                    oneOf:
                    - type: string
                    - type: 'null'
                  title:
                    oneOf:
                    - type: string
                    - type: 'null'
                  author:
                    oneOf:
                    - type: string
                    - type: 'null'
                  intent:
                    oneOf:
                    - type: string
                    - type: 'null'
                  ticket:
                    oneOf:
                    - type: string
                    - type: 'null'
                  status:
                    type: string
                    enum:
                    - open
                    - merged
                    - closed
                  state:
                    type: string
                    enum:
                    - failed
                    - rolled-back
                    - blocked
                    - awaiting-approval
                    - waiting
                    - planned
                    - applied
                  began_at:
                    type: string
                    format: date-time
                  last_run_at:
                    type: string
                    format: date-time
                  merged_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  targets:
                    type: array
                    items:
                      type: object
                      properties:
                        stack:
                          type: string
                        environment:
                          type: string
                        state:
                          type: string
                          enum:
                          - failed
                          - rolled-back
                          - blocked
                          - awaiting-approval
                          - waiting
                          - planned
                          - applied
                        note:
                          oneOf:
                          - type: string
                          - type: 'null'
                        has_changes:
                          type: boolean
                        run:
                          oneOf:
                          - type: string
                          - type: 'null'
                        unapplied_since:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                      required:
                      - stack
                      - environment
                      - state
                      - note
                      - has_changes
                      - run
                      - unapplied_since
                required:
                - id
                - url
                - pull_request
                - repository
                - commit
                - title
                - author
                - intent
                - ticket
                - status
                - state
                - began_at
                - last_run_at
                - merged_at
                - targets
          description: The rollout.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/rules:
    get:
      operationId: read_rules
      summary: The rules file in force
      parameters:
      - in: query
        name: index
        schema:
          type: integer
        description: The entry of an earlier version.
      tags:
      - rules
      security:
      - token: []
      responses:
        '200':
          content:
            application/toml:
              schema:
                type: string
          description: As it was pushed.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    put:
      operationId: push_rules
      summary: Put a version of the rules in force
      tags:
      - rules
      requestBody:
        content:
          application/toml:
            schema:
              type: string
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                allOf:
                - $ref: '#/components/schemas/Placed'
                - type: object
                  properties:
                    environments:
                      type: array
                      items:
                        type: string
                  required:
                  - environments
          description: It is in force.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/rules/preview:
    post:
      operationId: preview_rules
      description: Stores nothing. A pipeline's token gets the check alone.
      summary: Check a rules file, and see which of the last 30 days' applies it would
        have stopped
      tags:
      - rules
      requestBody:
        content:
          application/toml:
            schema:
              type: string
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  environments:
                    type: array
                    items:
                      type: string
                  preview:
                    oneOf:
                    - type: object
                      properties:
                        since:
                          type: string
                          format: date-time
                        applies:
                          type: integer
                        complete:
                          type: boolean
                        stopped:
                          type: array
                          items:
                            type: object
                            properties:
                              id:
                                type: string
                              url:
                                type: string
                              stack:
                                type: string
                              environment:
                                type: string
                              began_at:
                                type: string
                                format: date-time
                              verdict:
                                type:
                                - string
                                - 'null'
                                enum:
                                - compliant
                                - excepted
                                - violation
                                - unjudged
                                - null
                              findings:
                                type: array
                                items:
                                  $ref: '#/components/schemas/Finding'
                            required:
                            - id
                            - url
                            - stack
                            - environment
                            - began_at
                            - verdict
                            - findings
                        unjudged:
                          type: array
                          items:
                            type: string
                      required:
                      - since
                      - applies
                      - complete
                      - stopped
                      - unjudged
                    - type: 'null'
                required:
                - environments
                - preview
          description: It reads.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/runs:
    get:
      operationId: list_runs
      summary: Runs, newest first, without their longer lists
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: q
        schema:
          type: string
        description: A query, such as `env:prod since:7d`.
      tags:
      - runs
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      $ref: '#/components/schemas/ListedRun'
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                  query:
                    type: string
                    description: '`q` as it was read, such as `env:prod` for `prod`.'
                  warnings:
                    type: array
                    items:
                      type: string
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: record_run
      summary: Record a run
      tags:
      - runs
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Run'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recorded'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recorded'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/runs/{id}:
    get:
      operationId: read_run
      summary: Read a run, by its id or the first eight or more digits of it
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - runs
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunInFull'
          description: The run.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/runs/{id}/notes:
    post:
      operationId: add_note
      summary: Add a note to a run, or correct its intent, its ticket or what it rolls
        back
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - runs
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Note'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/runs/{id}/values:
    get:
      operationId: read_values
      summary: Read a run's values, before and after
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - runs
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        address:
                          type: string
                        path:
                          type: string
                        before: {}
                        after: {}
                        context:
                          type: object
                          description: Unchanged members of the list item that the
                            path leads into.
                        drift:
                          type: boolean
                        deposed:
                          type: string
                      required:
                      - address
                      - path
                  state:
                    type: string
                    enum:
                    - stored
                    - not-recorded
                    - purged
                    - expired
                    - altered
                  cut:
                    type: boolean
                required:
                - results
                - state
                - cut
          description: Empty unless `state` is `stored`.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: send_values
      summary: Send the values of a run that this token has recorded, or has sent
        to the gate
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - runs
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                values:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                      path:
                        type: string
                      before: {}
                      after: {}
                      context:
                        type: object
                        description: Unchanged members of the list item that the path
                          leads into.
                      drift:
                        type: boolean
                      deposed:
                        type: string
                    required:
                    - address
                    - path
                cut:
                  type: boolean
              required:
              - values
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: Their hash is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: The run has values already, and those stand.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    delete:
      operationId: purge_values
      description: '`reason` is required, here or in the body as `{"reason": "…"}`.
        It stays in the log.'
      summary: Delete a run's values, and the copies that other runs of its plan sent
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      - in: query
        name: reason
        schema:
          type: string
      tags:
      - runs
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: They are gone, and an entry says so.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/runs/batch:
    post:
      operationId: record_runs
      description: One bad record does not hold back the others.
      summary: Record up to 1,000 runs
      tags:
      - runs
      requestBody:
        content:
          application/json:
            schema:
              type: array
              items:
                $ref: '#/components/schemas/Run'
          application/jsonl:
            schema:
              type: string
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      anyOf:
                      - allOf:
                        - $ref: '#/components/schemas/Recorded'
                        - type: object
                          properties:
                            status:
                              type: integer
                          required:
                          - status
                      - $ref: '#/components/schemas/Problem'
                required:
                - results
          description: A result for each, in order.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/stacks/rename:
    post:
      operationId: rename_stack
      summary: Say that a stack goes on under another name
      tags:
      - stacks
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: A stack is no longer expected to be applied or checked
                under this name, or that is undone.
              properties:
                event:
                  type: string
                  enum:
                  - retired
                  - renamed
                  - undone
                stack:
                  type: string
                  maxLength: 255
                reason:
                  type: string
                environment:
                  type: string
                  maxLength: 255
                  description: Absent means every environment.
                to:
                  type: string
                  maxLength: 255
                  description: The new name.
                undoes:
                  type: integer
                  minimum: 0
                  description: 'Set by the ledger: the index of the entry that is
                    undone.'
              required:
              - stack
              - reason
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/stacks/retire:
    post:
      operationId: retire_stack
      summary: Retire a stack
      tags:
      - stacks
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: A stack is no longer expected to be applied or checked
                under this name, or that is undone.
              properties:
                event:
                  type: string
                  enum:
                  - retired
                  - renamed
                  - undone
                stack:
                  type: string
                  maxLength: 255
                reason:
                  type: string
                environment:
                  type: string
                  maxLength: 255
                  description: Absent means every environment.
                to:
                  type: string
                  maxLength: 255
                  description: The new name.
                undoes:
                  type: integer
                  minimum: 0
                  description: 'Set by the ledger: the index of the entry that is
                    undone.'
              required:
              - stack
              - reason
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/stacks/undo:
    post:
      operationId: undo_stack_change
      summary: Undo a stack's latest retirement or rename
      tags:
      - stacks
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: A stack is no longer expected to be applied or checked
                under this name, or that is undone.
              properties:
                event:
                  type: string
                  enum:
                  - retired
                  - renamed
                  - undone
                stack:
                  type: string
                  maxLength: 255
                reason:
                  type: string
                environment:
                  type: string
                  maxLength: 255
                  description: Absent means every environment.
                to:
                  type: string
                  maxLength: 255
                  description: The new name.
                undoes:
                  type: integer
                  minimum: 0
                  description: 'Set by the ledger: the index of the entry that is
                    undone.'
              required:
              - stack
              - reason
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/states/{id}:
    get:
      operationId: get_state
      summary: Which target owns a state
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - states
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  owner:
                    type: object
                    properties:
                      stack:
                        type: string
                      environment:
                        type: string
                      since:
                        type: string
                        format: date-time
                      index:
                        type: integer
                    required:
                    - stack
                    - environment
                    - since
                    - index
                  earlier_owners:
                    type: array
                    items:
                      type: object
                      properties:
                        stack:
                          type: string
                        environment:
                          type: string
                        since:
                          type: string
                          format: date-time
                        index:
                          type: integer
                      required:
                      - stack
                      - environment
                      - since
                      - index
                required:
                - id
                - owner
                - earlier_owners
          description: '`index` is the entry that made it the owner.'
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/states/{id}/assign:
    post:
      operationId: assign_state
      summary: Assign a state to another target
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - states
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/StateAssignment'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/waivers:
    get:
      operationId: list_waivers
      summary: The register of waivers
      parameters:
      - in: query
        name: cursor
        schema:
          type: string
        description: Taken from `next`.
      - in: query
        name: limit
        schema:
          type: integer
          default: 50
        description: Up to 1,000.
      - in: query
        name: state
        schema:
          type: string
          enum:
          - all
          - live
          default: live
      tags:
      - waivers
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        kind:
                          type: string
                        policy:
                          type: string
                        environment:
                          type: string
                        stack:
                          type: string
                        resource:
                          type: string
                        source:
                          type: string
                        state:
                          type: string
                        reason:
                          oneOf:
                          - type: string
                          - type: 'null'
                        granted_by:
                          oneOf:
                          - type: string
                          - type: 'null'
                        message:
                          oneOf:
                          - type: string
                          - type: 'null'
                        expires_at:
                          oneOf:
                          - type: string
                            format: date-time
                          - type: 'null'
                        revoked:
                          type: boolean
                        uses:
                          type: integer
                      required:
                      - id
                      - kind
                      - policy
                      - environment
                      - stack
                      - resource
                      - source
                      - state
                      - reason
                      - granted_by
                      - message
                      - expires_at
                      - revoked
                      - uses
                  next:
                    oneOf:
                    - type: string
                    - type: 'null'
                required:
                - results
                - next
          description: One page.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
    post:
      operationId: grant_waiver
      summary: Grant a waiver
      parameters:
      - in: query
        name: fill
        schema:
          type: string
          enum:
          - resource
        description: With no `resource`, take the one that fails now rather than all.
      tags:
      - waivers
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/WaiverGrant'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GrantedWaiver'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GrantedWaiver'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/waivers/{id}/revoke:
    post:
      operationId: revoke_waiver
      summary: Revoke a waiver
      parameters:
      - in: path
        name: id
        schema:
          type: string
        required: true
      tags:
      - waivers
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Revocation'
      security:
      - token: []
      responses:
        '201':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: It is in the log.
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Placed'
          description: 'A repeat: it was in the log already.'
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '403':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Outside the token's scope, or not allowed to its role.
        '413':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past a limit.
        '404':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No such thing.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
  /api/v1/whoami:
    get:
      operationId: who_am_i
      description: Stores nothing. `requirements` is null outside the scope, and where
        no rules name the target.
      summary: Who the caller is, and what the rules ask of a target
      parameters:
      - in: query
        name: environment
        schema:
          type: string
        description: Give both or neither.
      - in: query
        name: stack
        schema:
          type: string
        description: Give both or neither.
      tags:
      - whoami
      security:
      - token: []
      responses:
        '200':
          content:
            application/json:
              schema:
                type: object
                properties:
                  name:
                    type: string
                  role:
                    oneOf:
                    - type: string
                    - type: 'null'
                  token:
                    oneOf:
                    - type: string
                    - type: 'null'
                  expires_at:
                    oneOf:
                    - type: string
                      format: date-time
                    - type: 'null'
                  scope:
                    type: object
                    properties:
                      stacks:
                        type: string
                      environments:
                        type: string
                    required:
                    - stacks
                    - environments
                  also:
                    type: array
                    items:
                      type: object
                      properties:
                        stacks:
                          type: string
                        environments:
                          type: string
                      required:
                      - stacks
                      - environments
                  proven:
                    oneOf:
                    - $ref: '#/components/schemas/Proven'
                    - type: 'null'
                  permissions:
                    type: array
                    items:
                      type: string
                  server:
                    type: object
                    properties:
                      version:
                        type: string
                      time:
                        type: string
                        format: date-time
                    required:
                    - version
                    - time
                  target:
                    oneOf:
                    - type: object
                      properties:
                        stack:
                          type: string
                        environment:
                          type: string
                        in_scope:
                          type: boolean
                        only_plans:
                          type: boolean
                        requirements:
                          oneOf:
                          - type: object
                            description: The keys of the rules file, with defaults
                              filled in.
                          - type: 'null'
                      required:
                      - stack
                      - environment
                      - in_scope
                      - only_plans
                      - requirements
                    - type: 'null'
                required:
                - name
                - role
                - token
                - expires_at
                - scope
                - also
                - proven
                - permissions
                - server
                - target
          description: The caller.
        '400':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Bad content.
        '401':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: No token, or one that is unknown, revoked or expired.
        '429':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Past the token's rate limit. Try again after `Retry-After`
            seconds.
        '503':
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
          description: Try again after `Retry-After` seconds.
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
  schemas:
    Run:
      type: object
      description: One execution against a stack in an environment.
      properties:
        stack:
          type: string
          maxLength: 255
          description: One state file, root module or deployable unit.
        environment:
          type: string
          maxLength: 255
        phase:
          type: string
          enum:
          - plan
          - apply
          - drift
          - state
        status:
          type: string
          enum:
          - started
          - succeeded
          - failed
          - cancelled
          - blocked
          description: '`blocked` never got going: a gate, a lock or a stale plan.'
        key:
          type: string
          maxLength: 255
          description: The sender's name for the run, unique within its target.
        started_at:
          type: string
          format: date-time
        finished_at:
          type: string
          format: date-time
        repository:
          type: string
          description: Any clone URL; kept as host/path.
        commit:
          type: string
        ref:
          type: string
        pull_requests:
          type: array
          items:
            $ref: '#/components/schemas/PullRequest'
        history:
          $ref: '#/components/schemas/History'
          description: Without it, the run carries the pull requests that it names.
        actor:
          type: string
          description: Who started it.
        intent:
          type: string
          description: Why.
        ticket:
          type: string
        pipeline:
          $ref: '#/components/schemas/Pipeline'
        tool:
          $ref: '#/components/schemas/Tool'
        state:
          $ref: '#/components/schemas/State'
        plan:
          $ref: '#/components/schemas/Plan'
        result:
          $ref: '#/components/schemas/Result'
        approvals:
          type: array
          items:
            $ref: '#/components/schemas/Approval'
        policy_results:
          type: array
          items:
            $ref: '#/components/schemas/PolicyResult'
        waivers:
          type: array
          items:
            $ref: '#/components/schemas/Waiver'
        break_glass:
          $ref: '#/components/schemas/BreakGlass'
        cost:
          $ref: '#/components/schemas/Cost'
        depends_on:
          type: array
          items:
            type: string
          description: Stacks that this one reads.
        reads_state:
          type: array
          items:
            type: string
          description: The keys of other states that it reads.
        dependencies:
          type: array
          items:
            $ref: '#/components/schemas/Dependency'
        rollback_of:
          type: string
          description: The id of the run that this one undoes.
        promotes:
          type: string
          description: The id of the run that this one repeats in a later environment.
        labels:
          type: object
          additionalProperties:
            type: string
        reader_warnings:
          type: array
          items:
            type: string
          description: What the client could not read in full.
      required:
      - stack
      - environment
      - phase
      - status
    PullRequest:
      type: object
      description: A pull or merge request.
      properties:
        number:
          type: integer
          minimum: 0
        title:
          type: string
        author:
          type: string
        committers:
          type: array
          items:
            type: string
        head_commit:
          type: string
        url:
          type: string
        merged_at:
          type: string
          format: date-time
          description: Absent while it is open or queued.
        committers_unknown:
          type: boolean
          description: '`committers` may leave somebody out.'
        description:
          type: string
          description: Kept without code blocks and comments, up to 3,000 characters.
        branch:
          type: string
          description: The one that it comes from.
      required:
      - number
    History:
      type: object
      description: The run's commit and its ancestors, back to what the target already
        has.
      properties:
        sources:
          $ref: '#/components/schemas/Sources'
        commits:
          type: array
          items:
            $ref: '#/components/schemas/Commit'
          description: The run's commit first.
        pull_requests:
          type: array
          items:
            $ref: '#/components/schemas/PullRequest'
          description: Those that the commits name.
        base:
          type: string
          description: The commit that the ledger said to list back to.
        shared_with_base:
          type: array
          items:
            type: string
          description: 'Where the list ends: commits that are `base` or its ancestors.'
      required: []
    Sources:
      type: object
      description: The tracked files that decide a target's plan. Paths are from the
        top of the repository, which is `.`.
      properties:
        paths:
          type: array
          items:
            type: string
          description: Files and folders.
        excluded:
          type: array
          items:
            type: string
          description: Nested root modules and other targets' variable files, inside
            those folders.
        hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: Of their names and contents in the run's commit.
        edited:
          type: array
          items:
            type: string
          description: Those that differ from the commit.
        untracked:
          type: array
          items:
            type: string
          description: Files among them that git does not track.
      required: []
    Commit:
      type: object
      description: One commit. What it changed is measured against its first parent.
      properties:
        id:
          type: string
        parents:
          type: array
          items:
            type: string
          description: In git's order. One may skip ancestors that did not touch the
            sources.
        touches:
          type: boolean
          description: It changed the sources. Absent counts as true.
        at:
          type: string
          format: date-time
          description: When it was committed.
        author:
          type: string
          description: An account or, without one, an address.
        committer:
          type: string
          description: Absent when it is the forge itself.
        subject:
          type: string
        pull_requests:
          type: array
          items:
            type: integer
            minimum: 0
          description: The merged ones that held or made it, and the open or queued
            ones that are run.
        paths:
          type: array
          items:
            type: string
          description: Every file that it changed. Absent when there are many.
        sources_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: What `sources.hash` is at this commit.
        patch:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: Of its change to the sources.
        reverse_patch:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: The `patch` that its exact revert has.
        edits_in_merge:
          type: boolean
          description: A merge that changed the sources beyond joining its parents.
        description:
          type: string
          description: The rest of its message, if it is in no pull request.
        reverts:
          type: array
          items:
            type: string
          description: The commits that it, or a commit that it merges, reverts, and
            the merges of those.
      required:
      - id
    Pipeline:
      type: object
      description: The CI job that ran it.
      properties:
        system:
          type: string
        run_id:
          type: string
        attempt:
          type: integer
          minimum: 0
        job:
          type: string
        url:
          type: string
        trigger:
          type: string
          enum:
          - pull-request
          - push
          - manual
          - schedule
          - other
        commit:
          type: string
          description: The one that it was started for, if the run is of another.
      required: []
    Tool:
      type: object
      description: The program that made the change.
      properties:
        name:
          type: string
        version:
          type: string
        lock_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: SHA-256 of the provider lock file.
        arguments:
          type: array
          items:
            type: string
          description: Only what is known to be harmless is kept.
        exit_code:
          type: integer
          minimum: 0
        input_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: SHA-256 of the file that a state operation reads, as `state
            push` does.
      required: []
    State:
      type: object
      description: Which state the run used, and its serial before and after.
      properties:
        key:
          type: string
        workspace:
          type: string
        lineage:
          type: string
        serial_before:
          type: integer
          minimum: 0
        serial_after:
          type: integer
          minimum: 0
        location:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: A hash of its backend, bucket, key and workspace, without credentials.
      required: []
    Plan:
      type: object
      description: What a run meant to change. An absent list is not an empty one.
      properties:
        hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: 'SHA-256 of the plan file''s bytes: this very plan.'
        changes_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: The same for two plans of the same change.
        digest_scheme:
          type: string
          description: Digests compare only within a scheme.
        counts:
          $ref: '#/components/schemas/Counts'
        changes:
          type: array
          items:
            $ref: '#/components/schemas/Change'
          maxItems: 50000
        drift:
          type: array
          items:
            $ref: '#/components/schemas/Change'
          maxItems: 50000
          description: What was found changed outside the tool.
        ignored_drift:
          type: array
          items:
            $ref: '#/components/schemas/Change'
          maxItems: 50000
          description: Differences that are no drift, with `reason`.
        volatile:
          type: array
          items:
            type: string
          description: TYPE.ATTRIBUTE names left out of digests.
        variables:
          type: object
          additionalProperties:
            type: string
          description: A digest of each root variable's value.
        sensitive_variables:
          type: array
          items:
            type: string
          description: A record from a spool has no digest of these.
        inputs_listed:
          type: boolean
          description: Absent `variables`, and a change's absent `sensitive` or `configured_unknown`,
            mean none.
        commit_variables:
          type: array
          items:
            type: string
          description: Those whose value is the commit's id.
        hash_of_text:
          type: boolean
          description: '`hash` is not of a saved plan, so the ledger keys it as a
            digest.'
        cut:
          type: boolean
          description: The lists were shortened to fit. Counts and hashes are whole.
      required: []
    Counts:
      type: object
      description: 'As the tool''s summary line counts: a replacement is one add and
        one destroy.'
      properties:
        add:
          type: integer
          minimum: 0
        change:
          type: integer
          minimum: 0
        destroy:
          type: integer
          minimum: 0
        import:
          type: integer
          minimum: 0
        move:
          type: integer
          minimum: 0
        forget:
          type: integer
          minimum: 0
      required: []
    Change:
      type: object
      description: One resource's planned change. A changed output is the change `output.NAME`.
      properties:
        address:
          type: string
        action:
          type: string
          description: One of create, update, replace, delete, import, move, forget,
            read, invoke. An unfamiliar one is kept as written.
        type:
          type: string
        attributes:
          type: array
          items:
            type: string
          description: 'Top-level names only: a map''s keys can be secrets.'
        forces_replacement:
          type: array
          items:
            type: string
        previous_address:
          type: string
          description: Where a moved resource was.
        imported:
          type: boolean
          description: The resource is imported as well as updated or replaced.
        deposed:
          type: string
          description: Tells a left-over object from the live one at the same address.
        reason:
          type: string
          description: The tool's own reason for the action.
        digest:
          type: string
          description: Covers the action, the new values and the provisioners.
        not_compared:
          type: array
          items:
            type: string
          description: Attributes that the digest leaves out.
        sensitive:
          type: array
          items:
            type: string
          description: Those left out for a sensitive value.
        sensitive_digest:
          type: string
          description: '`digest` with the sensitive values in it.'
        configured_unknown:
          type: array
          items:
            type: string
          description: Attributes that the code sets, and that are unknown until apply.
        reaches:
          type: array
          items:
            type: string
          description: The root variables that those can use; `*` is any.
        placeholders:
          type: array
          items:
            type: string
          description: Root variables that look like a commit's id, and occur in its
            values.
        placeholder_digest:
          type: string
          description: Covers all its values, with those variables' names for theirs.
      required:
      - address
      - action
    Result:
      type: object
      description: What an apply did, or why a run failed.
      properties:
        counts:
          $ref: '#/components/schemas/Counts'
        changes:
          type: array
          items:
            $ref: '#/components/schemas/AppliedChange'
          maxItems: 50000
        errors:
          type: array
          items:
            type: string
      required: []
    AppliedChange:
      type: object
      description: What became of one planned change.
      properties:
        address:
          type: string
        outcome:
          type: string
          enum:
          - done
          - failed
          - not_started
      required:
      - address
    Approval:
      type: object
      description: One person's decision on the run's plan.
      properties:
        approver:
          type: string
        decision:
          type: string
          enum:
          - approved
          - rejected
          - dismissed
          default: approved
        at:
          type: string
          format: date-time
        comment:
          type: string
      required:
      - approver
    PolicyResult:
      type: object
      description: What a policy engine said. An engine that evaluated nothing is
        one `skip` with a count of 0.
      properties:
        outcome:
          type: string
          enum:
          - pass
          - fail
          - warn
          - skip
          - error
        engine:
          type: string
        policy:
          type: string
        resource:
          type: string
        message:
          type: string
        severity:
          type: string
        count:
          type: integer
          minimum: 0
          description: Stands for results that the engine does not name.
          default: 1
      required:
      - outcome
    Waiver:
      type: object
      description: Leave to fail a policy, for a reason and for a time.
      properties:
        policy:
          type: string
          description: A glob.
        resource:
          type: string
          description: A glob. Absent means every resource.
        reason:
          type: string
        granted_by:
          type: string
        expires_at:
          type: string
          format: date-time
        message:
          type: string
          description: A glob for the failure's message, where many rules share one
            name.
      required:
      - policy
    BreakGlass:
      type: object
      description: The run went round the usual controls, in an emergency.
      properties:
        reason:
          type: string
        authorized_by:
          type: string
        incident:
          type: string
        credential:
          type: string
          description: The name of the role or account used, never its secret.
      required: []
    Cost:
      type: object
      description: An estimate of the monthly cost, before and after the change.
      properties:
        currency:
          type: string
        monthly_before:
          type: string
          format: decimal
        monthly_after:
          type: string
          format: decimal
        failed_projects:
          type: array
          items:
            type: string
          description: Those that could not be priced. With any, the rise is unknown.
      required: []
    Dependency:
      type: object
      description: How something that the stack needs was doing at the time.
      properties:
        name:
          type: string
        status:
          type: string
        detail:
          type: string
      required:
      - name
    Attachment:
      type: object
      description: Results that came after a plan was recorded.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        plan_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: Names the plan.
        changes_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: With `commit`, names the plan when its file is not at hand.
        commit:
          type: string
        policy_results:
          type: array
          items:
            $ref: '#/components/schemas/PolicyResult'
        waivers:
          type: array
          items:
            $ref: '#/components/schemas/Waiver'
        cost:
          $ref: '#/components/schemas/Cost'
      required:
      - stack
      - environment
    PostedApproval:
      type: object
      description: A decision on a plan, on a pull request's commit, or at a pipeline's
        manual step.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        plan_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: For a plan. Needs `stack` and `environment`.
        repository:
          type: string
        pull_request:
          type: integer
          minimum: 0
          description: For a code review. Needs `repository` and `commit`.
        commit:
          type: string
          description: The commit that was reviewed.
        pipeline_run_id:
          type: string
          description: For a manual step. Needs `repository` and `environment`.
        decision:
          type: string
          enum:
          - approved
          - rejected
          - dismissed
          default: approved
        comment:
          type: string
        approver:
          type: string
          description: A pipeline says who. A person is always the approver.
        at:
          type: string
          format: date-time
          description: A pipeline says when. For a person it is now.
        access:
          type: string
          enum:
          - write
          - read
          - unknown
          description: A pipeline says what the reviewer may do to the repository.
        bot:
          type: boolean
          description: A pipeline says that the account is an app's or an access token's.
        not_me:
          type: array
          items:
            type: string
          description: A person declares that these authors, who match no account,
            are somebody else.
      required: []
    WaiverGrant:
      type: object
      description: A person lets a policy fail, for a reason and until a time.
      properties:
        policy:
          type: string
          description: A glob.
        environment:
          type: string
          maxLength: 255
          description: A glob.
        reason:
          type: string
        expires_at:
          type: string
          format: date-time
        stack:
          type: string
          maxLength: 255
          description: A glob. Absent means every stack.
        resource:
          type: string
          description: A glob. Absent means every resource.
        message:
          type: string
          description: A glob for the failure's message, where many rules share one
            name.
      required:
      - policy
      - environment
      - reason
      - expires_at
    Revocation:
      type: object
      description: Ends the waiver that is the entry's subject. Earlier verdicts stay.
      properties:
        reason:
          type: string
      required:
      - reason
    Resolution:
      type: object
      description: Takes the finding that is the entry's subject off the open list.
        No verdict changes.
      properties:
        reason:
          type: string
        how:
          type: string
          enum:
          - imported
          - reverted
          - ownership-removed
          - accepted
          description: For drift.
        check:
          type: string
          description: 'For drift: the id of the check that was looked at. Absent:
            the latest.'
        finding:
          $ref: '#/components/schemas/Finding'
          description: 'Set by the ledger: the finding as it read then.'
      required:
      - reason
    Finding:
      type: object
      description: One thing that a person should look at.
      properties:
        control:
          type: string
          enum:
          - unapproved
          - rejected
          - plan-unreviewed
          - plan-mismatch
          - full-review-missing
          - policy-failed
          - policy-missing
          - promotion-skipped
          - freeze
          - gate-bypassed
          - break-glass-unauthorized
          - wrong-target
          - plan-unsaved
          - state-gap
          - outside-change
          - overlapping-applies
          - partial-apply
          - unfinished
          - drift
          - drift-unchecked
          - break-glass-unreviewed
          - proof-contradicted
        message:
          type: string
          description: What happened, and what would put it right.
        excepted:
          type: boolean
          description: A waiver or an authorized break-glass covers it.
          default: false
      required:
      - control
      - message
    BreakGlassRequest:
      type: object
      description: A person asks to go round the controls, in one environment and
        for a time.
      properties:
        environment:
          type: string
          maxLength: 255
        reason:
          type: string
        duration:
          type: string
          examples:
          - 1h
          description: Such as `1h`. It runs from the authorization.
        stack:
          type: string
          maxLength: 255
          description: A glob. Absent means every stack.
      required:
      - environment
      - reason
      - duration
    Comment:
      type: object
      description: What a person says with a step.
      properties:
        comment:
          type: string
      required: []
    StateAssignment:
      type: object
      description: From now on, a state belongs to this target.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        reason:
          type: string
        state:
          type: string
          description: 'Set by the ledger: the state''s id.'
      required:
      - stack
      - environment
      - reason
    ExpectedTargets:
      type: object
      description: With `commit`, the targets whose sources it changes. Without, all
        those on the repository's default branch.
      properties:
        repository:
          type: string
          description: Any clone URL; kept as host/path.
        targets:
          type: array
          items:
            $ref: '#/components/schemas/ExpectedTarget'
          maxItems: 10000
        commit:
          type: string
          description: A pull request's head, or a commit on the default branch.
        pull_request:
          type: integer
          minimum: 0
          description: The open pull request whose head is `commit`.
        group:
          type: string
          description: 'Without `commit`: it replaces only the earlier list of the
            same group.'
        committed_at:
          type: string
          format: date-time
          description: 'Without `commit`: of the code searched. The latest list stands.'
        removed:
          type: array
          items:
            $ref: '#/components/schemas/ExpectedTarget'
          maxItems: 10000
          description: 'With `pull_request`: those whose code it deletes.'
      required:
      - repository
    ExpectedTarget:
      type: object
      description: A stack in an environment, named as its runs will name it.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        directory:
          type: string
          description: From the top of the repository.
      required:
      - stack
      - environment
    HistoryRequest:
      type: object
      description: The run that is about to list its commits.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        commit:
          type: string
          description: The one that is checked out.
        key:
          type: string
          maxLength: 255
          description: The run's key, if it may have been recorded before.
        plan_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: The saved plan that it applies.
      required:
      - stack
      - environment
    HistoryResponse:
      type: object
      description: How far back a run must list its commits.
      properties:
        approval_life:
          type: string
          examples:
          - 1h
          description: With no base, list until a commit that is older.
        base:
          type: string
          description: The commit that the target has.
        base_parents:
          type: array
          items:
            type: string
          description: For a base that cannot be fetched.
        base_sources_hash:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: 'Likewise: a commit with these sources ends the list.'
        planned:
          type: array
          items:
            type: integer
            minimum: 0
          description: Pull requests outside the sources whose plan on this target
            showed a change.
        plan_run:
          $ref: '#/components/schemas/RecordedCode'
          description: Of the run that made the saved plan.
        ending:
          $ref: '#/components/schemas/RecordedCode'
          description: Of the ending that is recorded under this key.
      required:
      - approval_life
    RecordedCode:
      type: object
      description: What an earlier record said of its code.
      properties:
        commit:
          type: string
        history:
          $ref: '#/components/schemas/History'
        repository:
          type: string
        pull_requests:
          type: array
          items:
            $ref: '#/components/schemas/PullRequest'
        intent:
          type: string
      required:
      - commit
      - history
    LookUpRequest:
      type: object
      description: Asks for the result of a look-up in the forge that another job
        has made, or stores one.
      properties:
        stack:
          type: string
          maxLength: 255
        environment:
          type: string
          maxLength: 255
        name:
          type: string
          pattern: ^(sha256:)?[0-9a-fA-F]{64}$
          description: Of the pipeline run and what was asked.
        result:
          type: string
          description: To store. The ledger does not read it.
        seconds:
          type: integer
          minimum: 0
          description: How long the result holds, up to an hour. 0 gives up the turn.
          default: 0
        is_storing:
          type: boolean
          default: false
      required:
      - stack
      - environment
      - name
    LookUpResponse:
      type: object
      description: With no result and none pending, it is the caller's turn to ask
        the forge.
      properties:
        result:
          type: string
        is_pending:
          type: boolean
          description: Another job is asking the forge. Ask again shortly.
          default: false
      required: []
    CommentRequest:
      type: object
      description: A pull request at its head commit.
      properties:
        repository:
          type: string
          description: Any clone URL; kept as host/path.
        pull_request:
          type: integer
          minimum: 0
        commit:
          type: string
          description: Its head.
        reviews:
          type: array
          items:
            $ref: '#/components/schemas/PostedApproval'
          maxItems: 1000
          description: Judged as if a pipeline had claimed them, and not recorded.
      required:
      - repository
      - pull_request
      - commit
    CommentResponse:
      type: object
      description: What to show on the pull request.
      properties:
        state:
          type: string
          enum:
          - pending
          - success
          - failure
          description: Of all its targets, including those outside the caller's scope.
        description:
          type: string
          description: For the commit status. It fits GitHub's 140 characters.
        body:
          type: string
          description: The comment, in Markdown.
        url:
          type: string
          description: For the commit status.
        is_empty:
          type: boolean
          description: No target has reported, and none is expected.
          default: false
        carries:
          type: array
          items:
            type: integer
            minimum: 0
          description: Other pull requests that its plans would ship, whose reviews
            count too.
        is_kept_by_server:
          type: boolean
          description: A forge sender comments in this repository.
          default: false
      required:
      - state
      - description
      - body
    IncidentChange:
      type: object
      description: Something happened to the incident that is the entry's subject.
      properties:
        event:
          type: string
          enum:
          - opened
          - linked
          - unlinked
          - cause-marked
          - rollback-marked
          - ruled-out
          - noted
          - corrected
          - closed
          - reopened
        title:
          type: string
        environment:
          type: string
          maxLength: 255
          description: Where it showed. In a correction, `*` takes it away.
        stack:
          type: string
          maxLength: 255
          description: Where it showed. In a correction, `*` takes it away.
        at:
          type: string
          format: date-time
          description: When it began, ended or was seen, if that was earlier than
            now.
        run:
          type: string
          description: A run's id, or the address of its page.
        text:
          type: string
          description: A note, why the run was the cause, or how it ended.
        break_glass:
          type: string
          description: 'Set by the ledger: the break-glass that opened it.'
        outside_change:
          type: string
          description: 'In place of `run`: the id of a change outside the pipeline.'
        rollback_of:
          type: string
          description: The run that `run` rolled back. By default, the cause.
      required:
      - event
    Note:
      type: object
      description: A person's words on the run that is the entry's subject. A correction
        leaves what it corrects visible.
      properties:
        text:
          type: string
          description: The note; or, for a correction, the right value.
        corrects:
          type: string
          enum:
          - intent
          - ticket
          - rollback_of
      required:
      - text
    Proven:
      type: object
      description: What the issuer of a job's token vouched for.
      properties:
        issuer:
          type: string
        subject:
          type: string
        repository:
          type: string
          description: As host/path.
        repository_id:
          type: string
        commit:
          type: string
        ref:
          type: string
        run_id:
          type: string
        attempt:
          type: integer
          minimum: 0
        actor:
          type: string
        actor_id:
          type: string
        environment:
          type: string
          description: The one that the job names.
        workflow:
          type: string
        relayed:
          type: boolean
          description: The job said that it was sending on another's spool.
      required:
      - issuer
    Problem:
      type: object
      properties:
        type:
          type: string
        title:
          type: string
        detail:
          type: string
        request_id:
          type: string
        status:
          type: integer
        errors:
          type: array
          items:
            type: object
            properties:
              pointer:
                type: string
              detail:
                type: string
            required:
            - pointer
            - detail
      required:
      - type
      - title
      - detail
      - request_id
      - status
      - errors
    Recorded:
      allOf:
      - type: object
        properties:
          url:
            type: string
          id:
            type: string
          index:
            type: integer
          receipt:
            type: string
            description: A C2SP tlog-proof whose `extra` is the envelope.
          warnings:
            type: array
            items:
              type: string
          verdict:
            type:
            - string
            - 'null'
            enum:
            - compliant
            - excepted
            - violation
            - unjudged
            - null
          findings:
            type: array
            items:
              $ref: '#/components/schemas/Finding'
        required:
        - url
        - id
        - index
        - receipt
        - warnings
        - verdict
        - findings
      - properties:
          memories:
            type: array
            items:
              type: object
              properties:
                kind:
                  type: string
                message:
                  type: string
                environment:
                  type: string
                url:
                  type: string
                at:
                  type: string
                  format: date-time
                reason:
                  oneOf:
                  - type: string
                  - type: 'null'
                resources:
                  type: array
                  items:
                    type: string
                resource_count:
                  type: integer
              required:
              - kind
              - message
              - environment
              - url
              - at
              - reason
              - resources
              - resource_count
          send_values:
            type: object
            properties:
              hide_values:
                type: array
                items:
                  type: string
            required:
            - hide_values
            description: Present if the ledger wants this run's values, at /api/v1/runs/{id}/values.
      description: Only a plan that is posted alone gets `memories`.
    Placed:
      type: object
      properties:
        id:
          type: string
        index:
          type: integer
        receipt:
          type: string
          description: A C2SP tlog-proof whose `extra` is the envelope.
        warnings:
          type: array
          items:
            type: string
      required:
      - id
      - index
      - receipt
      - warnings
    GrantedWaiver:
      type: object
      properties:
        id:
          type: string
        index:
          type: integer
        receipt:
          type: string
          description: A C2SP tlog-proof whose `extra` is the envelope.
        warnings:
          type: array
          items:
            type: string
        resource:
          oneOf:
          - type: string
          - type: 'null'
        message:
          oneOf:
          - type: string
          - type: 'null'
      required:
      - id
      - index
      - receipt
      - warnings
      - resource
      - message
    ListedRun:
      allOf:
      - $ref: '#/components/schemas/Run'
      - type: object
        properties:
          id:
            type: string
          url:
            type: string
          began_at:
            type: string
            format: date-time
          late:
            type: boolean
          originals:
            type: object
            description: What each corrected field held in the record.
          index:
            type: integer
          received_at:
            type: string
            format: date-time
          sender:
            type: string
          source:
            type: string
            enum:
            - claimed
            - forge
            - person
            - imported
            - server
          verdict:
            type:
            - string
            - 'null'
            enum:
            - compliant
            - excepted
            - violation
            - unjudged
            - null
          findings:
            type: array
            items:
              $ref: '#/components/schemas/Finding'
        required:
        - id
        - url
        - began_at
        - late
        - originals
        - index
        - received_at
        - sender
        - source
        - verdict
        - findings
      - type: object
        properties:
          proven:
            oneOf:
            - $ref: '#/components/schemas/Proven'
            - type: 'null'
        required:
        - proven
    RunInFull:
      allOf:
      - $ref: '#/components/schemas/ListedRun'
      - type: object
        properties:
          target_findings:
            type: array
            items:
              $ref: '#/components/schemas/Finding'
          remarks:
            type: array
            items:
              type: string
          decisions:
            type: array
            items:
              type: object
              properties:
                approver:
                  type: string
                decision:
                  type: string
                at:
                  oneOf:
                  - type: string
                    format: date-time
                  - type: 'null'
                source:
                  type: string
                comment:
                  oneOf:
                  - type: string
                  - type: 'null'
                pull_request:
                  oneOf:
                  - type: integer
                  - type: 'null'
                counts:
                  oneOf:
                  - type: boolean
                  - type: 'null'
                why_not:
                  oneOf:
                  - type: string
                  - type: 'null'
              required:
              - approver
              - decision
              - at
              - source
              - comment
              - pull_request
              - counts
              - why_not
          drift:
            oneOf:
            - type: array
              items:
                $ref: '#/components/schemas/Change'
            - type: 'null'
          ignored_drift:
            type: array
            items:
              $ref: '#/components/schemas/Change'
          carried:
            oneOf:
            - type: object
              properties:
                base:
                  oneOf:
                  - type: string
                  - type: 'null'
                commits:
                  type: array
                  items:
                    type: string
                pull_requests:
                  type: array
                  items:
                    $ref: '#/components/schemas/PullRequest'
                gap:
                  oneOf:
                  - type: string
                  - type: 'null'
              required:
              - base
              - commits
              - pull_requests
              - gap
            - type: 'null'
          notes:
            type: array
            items:
              allOf:
              - $ref: '#/components/schemas/Note'
              - type: object
                properties:
                  index:
                    type: integer
                  received_at:
                    type: string
                    format: date-time
                  sender:
                    type: string
                  source:
                    type: string
                    enum:
                    - claimed
                    - forge
                    - person
                    - imported
                    - server
                required:
                - index
                - received_at
                - sender
                - source
          memories:
            type: array
            items:
              type: object
              properties:
                kind:
                  type: string
                message:
                  type: string
                environment:
                  type: string
                url:
                  type: string
                at:
                  type: string
                  format: date-time
                reason:
                  oneOf:
                  - type: string
                  - type: 'null'
                resources:
                  type: array
                  items:
                    type: string
                resource_count:
                  type: integer
              required:
              - kind
              - message
              - environment
              - url
              - at
              - reason
              - resources
              - resource_count
          rolled_back_by:
            type: array
            items:
              type: object
              properties:
                id:
                  type: string
                phase:
                  type: string
                status:
                  type: string
                began_at:
                  type: string
                  format: date-time
                reason:
                  oneOf:
                  - type: string
                  - type: 'null'
                url:
                  type: string
              required:
              - id
              - phase
              - status
              - began_at
              - reason
              - url
          incidents:
            type: array
            items:
              type: object
              properties:
                id:
                  type: string
                title:
                  type: string
                is_cause:
                  type: boolean
                reason:
                  oneOf:
                  - type: string
                  - type: 'null'
                url:
                  type: string
              required:
              - id
              - title
              - is_cause
              - reason
              - url
          rollouts:
            type: array
            items:
              type: object
              properties:
                id:
                  type: string
                pull_request:
                  oneOf:
                  - type: integer
                  - type: 'null'
                url:
                  type: string
              required:
              - id
              - pull_request
              - url
          linked:
            type: array
            items:
              type: object
              properties:
                id:
                  type: string
                phase:
                  type: string
                status:
                  type: string
                url:
                  type: string
              required:
              - id
              - phase
              - status
              - url
          attempts:
            type: array
            items:
              type: object
              properties:
                attempt:
                  type: integer
                id:
                  type: string
                status:
                  type: string
                began_at:
                  type: string
                  format: date-time
                url:
                  type: string
              required:
              - attempt
              - id
              - status
              - began_at
              - url
          attachments:
            type: array
            items:
              allOf:
              - $ref: '#/components/schemas/Attachment'
              - type: object
                properties:
                  index:
                    type: integer
                  received_at:
                    type: string
                    format: date-time
                  sender:
                    type: string
                  source:
                    type: string
                    enum:
                    - claimed
                    - forge
                    - person
                    - imported
                    - server
                required:
                - index
                - received_at
                - sender
                - source
          entries:
            type: array
            items:
              type: object
              properties:
                status:
                  type: string
                index:
                  type: integer
                received_at:
                  type: string
                  format: date-time
                sender:
                  type: string
                source:
                  type: string
                  enum:
                  - claimed
                  - forge
                  - person
                  - imported
                  - server
              required:
              - status
              - index
              - received_at
              - sender
              - source
        required:
        - target_findings
        - remarks
        - decisions
        - drift
        - ignored_drift
        - carried
        - notes
        - memories
        - rolled_back_by
        - incidents
        - rollouts
        - linked
        - attempts
        - attachments
        - entries
