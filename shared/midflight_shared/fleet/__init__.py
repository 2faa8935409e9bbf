"""What reaches many sessions at once: agents, the policy, secrets, rollouts, the emergency stop."""
