"""What `hpenv speed` times: single steps in this process, and whole jobs in their own."""
