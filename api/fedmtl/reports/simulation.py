def write_simulation_report(result, comparison, model, folder):
    pass
