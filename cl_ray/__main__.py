from cl_ray.cli import main

main()
