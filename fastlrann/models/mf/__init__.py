"""Matrix factorization by BPR and BCE."""
