# Runs Claude Code on a task under verbot, and keeps its changes and the trace. Copy this to .github/workflows, and set
# the secret ANTHROPIC_API_KEY and the variables VERBOT_REPOSITORY (OWNER/NAME) and VERBOT_REF (a tag or commit).
name: agent
on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true

permissions:
  contents: read

jobs:
  agent:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.VERBOT_REPOSITORY }}
          ref: ${{ vars.VERBOT_REF }}
          path: verbot
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: verbot/go.mod
          cache-dependency-path: verbot/go.sum
      # The package loads the AppArmor profile that Ubuntu asks for.
      - name: Install verbot and the agent
        run: |
          make -C verbot dist
          sudo apt-get install -y ./verbot/dist/*.deb
          npm install --global @anthropic-ai/claude-code

      - uses: actions/checkout@v5
        with:
          path: project
          persist-credentials: false # or the agent could read the job's token

      # The policy is outside the project, where the agent cannot change it.
      - id: policy
        name: Write the policy
        run: |
          cat >"$RUNNER_TEMP/agent.rules" <<'END'
          use claude
          use npm read-only
          use github read-only
          credential anthropic token hosts=api.anthropic.com header=X-Api-Key from=env:ANTHROPIC_API_KEY
          default deny
          END

      # git runs in the workspace too: no later step runs anything in a folder that the agent has written.
      - id: agent
        name: Run the agent
        working-directory: project
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        run: |
          confined() { verbot run --policy "$RUNNER_TEMP/agent.rules" --trace "$RUNNER_TEMP/trace.jsonl" -- "$@"; }
          printenv TASK | confined claude --print --dangerously-skip-permissions
          confined sh -c "git add --all && git diff --cached --binary $GITHUB_SHA" >"$RUNNER_TEMP/changes.patch"

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: agent
          path: |
            ${{ runner.temp }}/changes.patch
            ${{ runner.temp }}/trace.jsonl
