from oneshot_jax.cli import main

main()
